"""The study of doi:10.3390/s23167114: a decision tree for azimuth and elevation."""

from doakit.studies.tree.study import run

__all__ = ["run"]

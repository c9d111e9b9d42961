"""The study of "Domain-Adaptive Direction of Arrival Estimation in Complex Indoor Environments" (Sensors 2025)."""

from doakit.studies.cae_dann.study import run

__all__ = ["run"]

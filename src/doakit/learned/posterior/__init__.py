"""The default estimator: a probability for every direction, from the statistics of the room."""

from doakit.learned.posterior.model import Posterior

__all__ = ["Posterior"]

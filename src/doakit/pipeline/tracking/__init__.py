"""Following moving sources from row to row."""

from doakit.pipeline.tracking.tracker import Tracker, track

__all__ = ["Tracker", "track"]

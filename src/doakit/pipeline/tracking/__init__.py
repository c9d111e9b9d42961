"""Following moving sources from row to row."""

from doakit.pipeline.tracking.offline import track, track_parts
from doakit.pipeline.tracking.tracker import Tracker

__all__ = ["Tracker", "track", "track_parts"]

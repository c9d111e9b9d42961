"""From recordings to bearings or datasets."""

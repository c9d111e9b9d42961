"""Plumbing that knows nothing of directions."""

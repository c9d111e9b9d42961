"""A decision tree from correlations to directions."""

from doakit.learned.tree.tree import Tree

__all__ = ["Tree"]

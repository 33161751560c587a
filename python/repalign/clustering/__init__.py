"""A map, groups and a tree of some models, from their scores against each other under any measure."""

from repalign.clustering._distances import distances
from repalign.clustering._layout import Embedding, Tree, cluster, embed, tree

__all__ = ["Embedding", "Tree", "cluster", "distances", "embed", "tree"]

"""Compare the representations of neural networks.

A representation is an array with a row for each sample. Each measure, such as `cka`, scores one pair of them;
`pairwise` scores every pair of many, under several measures at once; `catalog` lists the measures.
"""

from repalign._describe import Description, describe
from repalign._errors import InputError, ReliabilityWarning, UndefinedError
from repalign._io.activations import load
from repalign._io.record import Problem
from repalign._measures.custom import custom_measure
from repalign._measures.kernel import angular_cka, cka, distance_correlation, hsic, kernel_alignment
from repalign._measures.measure_type import Measure
from repalign._measures.neighbourhood import jaccard, mutual_knn, rank_similarity, second_order_cosine
from repalign._measures.registry import catalog, measure
from repalign._measures.shape import angular_shape, bures, procrustes, procrustes_size_shape
from repalign._measures.spectral import cca, cca_r2, eigenspace_overlap, gulp, linear_regression, pwcca, svcca
from repalign._native import VERSION as __version__
from repalign._pairwise import pairwise
from repalign._representation.handle import Representation
from repalign._representation.steps import drop_components, regress_out
from repalign._scores import Scores

__all__ = [
    "Description",
    "InputError",
    "Measure",
    "Problem",
    "ReliabilityWarning",
    "Representation",
    "Scores",
    "UndefinedError",
    "__version__",
    "angular_cka",
    "angular_shape",
    "bures",
    "catalog",
    "cca",
    "cca_r2",
    "cka",
    "custom_measure",
    "describe",
    "distance_correlation",
    "drop_components",
    "eigenspace_overlap",
    "gulp",
    "hsic",
    "jaccard",
    "kernel_alignment",
    "linear_regression",
    "load",
    "measure",
    "mutual_knn",
    "pairwise",
    "procrustes",
    "procrustes_size_shape",
    "pwcca",
    "rank_similarity",
    "regress_out",
    "second_order_cosine",
    "svcca",
]

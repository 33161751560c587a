"""The Rust core. Functions take lists, run in parallel, and answer in order.

`double` chooses float64 products over float32. A pair is two positions in the list of inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "VERSION",
    "Kernel",
    "Neighbours",
    "Points",
    "Runner",
    "Source",
    "align",
    "asymmetries",
    "column_moments",
    "compact",
    "median_squared_distances",
    "nearest",
    "neighbour_overlaps",
    "nuclear_norms",
    "points",
    "projection_weighted_correlations",
    "residuals",
    "row_norms",
    "second_order_cosines",
    "spectra",
    "squared_kernel_distances",
    "squared_procrustes_distances",
]

_Vector: TypeAlias = NDArray[np.float64]
_Pairs: TypeAlias = Sequence[tuple[int, int]]
_Route: TypeAlias = Literal["feature", "sample"]

VERSION: str

@final
class Runner:
    def __new__(
        cls, threads: int | None, memory: int, report: Callable[[str, float], None] | None
    ) -> Self: ...

@final
class Source:
    def __new__(cls, array: NDArray[Any]) -> Self: ...
    def affine_columns(self, shift: _Vector, scale: _Vector) -> Source: ...
    def affine_rows(self, shift: _Vector, scale: _Vector) -> Source: ...
    def to_array(self, runner: Runner) -> NDArray[np.float64]: ...

@final
class Points: ...

@final
class Neighbours:
    def to_array(self) -> NDArray[np.uint32]: ...

@final
class Kernel:
    @staticmethod
    def linear(source: Source) -> Kernel: ...
    @staticmethod
    def precomputed(source: Source) -> Kernel: ...
    @staticmethod
    def distance(points: Points) -> Kernel: ...
    @staticmethod
    def rbf(points: Points, median: float, bandwidth: float) -> Kernel: ...

def column_moments(runner: Runner, sources: Sequence[Source]) -> list[list[_Vector] | tuple[int, int, float]]:
    """Mean, deviation, min and max; or the row, column and value of the first entry that is not finite."""

def row_norms(runner: Runner, sources: Sequence[Source]) -> list[_Vector]: ...
def asymmetries(runner: Runner, sources: Sequence[Source]) -> list[float]: ...
def residuals(runner: Runner, items: Sequence[tuple[Source, Source]]) -> list[Source]:
    """Each source, less its projection on the orthonormal basis beside it."""

def compact(runner: Runner, sources: Sequence[Source]) -> list[Source]: ...
def spectra(
    runner: Runner, sources: Sequence[Source], rtol: float, double: bool
) -> list[tuple[_Vector, Source]]:
    """The singular values and the left singular vectors."""

def points(runner: Runner, items: Sequence[tuple[Source, _Vector, float]]) -> list[Points]:
    """From the rows, their mean, and the factor that gives the centred rows unit norm."""

def median_squared_distances(runner: Runner, inputs: Sequence[Points], double: bool) -> list[float]: ...
def nearest(runner: Runner, inputs: Sequence[Points], k: int, cosine: bool) -> list[Neighbours]: ...
def align(
    runner: Runner, kernels: Sequence[Kernel], pairs: _Pairs, double: bool, route: _Route | None
) -> tuple[dict[str, tuple[_Vector, _Vector, _Vector]], _Vector, _Route]:
    """By centring: the pairs' inner products, the inputs' own, and their errors. Then traces and route."""

def squared_kernel_distances(runner: Runner, pairs: Sequence[tuple[Source, Source]]) -> list[float]: ...
def nuclear_norms(
    runner: Runner, pairs: Sequence[tuple[Source, Source]], double: bool
) -> list[tuple[float, float]]:
    """Each norm and its error."""

def squared_procrustes_distances(runner: Runner, pairs: Sequence[tuple[Source, Source]]) -> list[float]: ...
def projection_weighted_correlations(
    runner: Runner, triples: Sequence[tuple[Source, Source, Source]], double: bool
) -> list[float]:
    """From the centred x, the basis of x and the basis of y."""

def neighbour_overlaps(
    runner: Runner, inputs: Sequence[Neighbours], pairs: _Pairs
) -> tuple[_Vector, _Vector, _Vector]:
    """The share of neighbours in common, the Jaccard index and the rank similarity."""

def second_order_cosines(
    runner: Runner, inputs: Sequence[tuple[Neighbours, Points]], pairs: _Pairs, on_distances: bool
) -> list[float]: ...

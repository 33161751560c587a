"""Views of an input as a matrix of features: centred, whitened, or anything between."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from repalign import _native
from repalign._errors import require
from repalign._representation.columns import Rows, Statistics, Vector, safe_norm
from repalign._representation.inputs import Input, View
from repalign._runtime import Context

RTOL = 1e-6
"""By default, singular values under this share of the largest are zero."""


@dataclass(frozen=True)
class Features:
    """The matrix `norm`·`source`. Engines see only `source`, of unit norm, so nothing overflows in them."""

    source: _native.Source
    norm: float
    width: int

    def times(self, factor: float) -> _native.Source:
        """`source`, scaled."""
        return self.source.affine_columns(np.zeros(self.width), np.full(self.width, factor))


@dataclass(frozen=True)
class Centred(View[Features]):
    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Features]:
        for rows, columns in zip(Rows().of(inputs, context), Statistics().of(inputs, context), strict=True):
            scale = (columns.deviation > 0) / (columns.centred_norm or 1.0)
            yield Features(rows.affine_columns(columns.mean, scale), columns.centred_norm, len(scale))


@dataclass(frozen=True)
class Uncentred(View[Features]):
    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Features]:
        for rows, columns in zip(Rows().of(inputs, context), Statistics().of(inputs, context), strict=True):
            scale = np.full_like(columns.mean, 1 / (columns.norm or 1.0))
            yield Features(rows.affine_columns(np.zeros_like(scale), scale), columns.norm, len(scale))


@dataclass(frozen=True)
class Compact(View[Features]):
    """The centred input, rotated to have no more columns than rows."""

    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Features]:
        centred = Centred().of(inputs, context)
        compact = _native.compact(context.runner, [features.source for features in centred])
        for item, features, source in zip(inputs, centred, compact, strict=True):
            yield replace(features, source=source, width=min(item.shape))


@dataclass(frozen=True)
class Decomposition:
    values: Vector
    """The singular values of the input at unit norm, cut at its rank."""
    basis: _native.Source
    norm: float

    def weighted(self, weights: Vector) -> _native.Source:
        """The leading left singular vectors, each times its weight."""
        return self.basis.affine_columns(np.zeros_like(weights), weights)


@dataclass(frozen=True)
class Spectrum(View[Decomposition]):
    depends_on_precision: ClassVar[bool] = True
    rtol: float = RTOL
    features: Centred | Uncentred = Centred()

    def __post_init__(self) -> None:
        require(1e-14 <= self.rtol < 1, f"rtol must be at least 1e-14 and under 1, not {self.rtol}")

    def build(self, inputs: Sequence[Input], context: Context) -> Iterable[Decomposition]:
        matrices = self.features.of(inputs, context)
        spectra = _native.spectra(context.runner, [m.source for m in matrices], self.rtol, context.double)
        return [Decomposition(*spectrum, m.norm) for spectrum, m in zip(spectra, matrices, strict=True)]


@dataclass(frozen=True)
class Filtered(View[Features]):
    """U·diag(weights). Any number of filters share one decomposition, and none copies it."""

    depends_on_precision: ClassVar[bool] = True
    spectrum: Spectrum

    @abstractmethod
    def weights(self, decomposition: Decomposition) -> Vector:
        """One for each leading component that is kept."""

    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Features]:
        for decomposition in self.spectrum.of(inputs, context):
            weights = self.weights(decomposition)
            norm = safe_norm(weights)
            yield Features(decomposition.weighted(weights / norm), norm, len(weights))


@dataclass(frozen=True)
class Whitened(Filtered):
    def weights(self, decomposition: Decomposition) -> Vector:
        return np.ones_like(decomposition.values)

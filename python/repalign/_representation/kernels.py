"""Views of an input as an n×n kernel matrix, which the alignment engine makes a tile at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from repalign import _native
from repalign._errors import InputError
from repalign._representation.columns import Rows, Statistics
from repalign._representation.features import Centred, Features
from repalign._representation.geometry import MedianSquaredDistance, Points
from repalign._representation.inputs import Input, UnusableError, View
from repalign._runtime import Context


@dataclass(frozen=True)
class Kernel:
    """The matrix `scale`·`native`."""

    native: _native.Kernel
    scale: float = 1.0
    width: int = 0
    """The number of features behind a linear kernel."""


@dataclass(frozen=True)
class Linear(View[Kernel]):
    depends_on_precision: ClassVar[bool] = True
    features: View[Features]

    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Kernel]:
        for features in self.features.of(inputs, context):
            yield Kernel(
                _native.Kernel.linear(features.source), features.norm * features.norm, features.width
            )


@dataclass(frozen=True)
class Rbf(View[Kernel]):
    depends_on_precision: ClassVar[bool] = True
    bandwidth: float

    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Kernel]:
        medians = MedianSquaredDistance().of(inputs, context)
        for item, points, median in zip(inputs, Points().of(inputs, context), medians, strict=True):
            if median == 0:
                reason = (
                    "has duplicates in most pairs of rows, so the median distance that scales RBF is zero"
                )
                raise UnusableError(item, reason)
            yield Kernel(_native.Kernel.rbf(points, median, self.bandwidth))


@dataclass(frozen=True)
class Distances(View[Kernel]):
    def build(self, inputs: Sequence[Input], context: Context) -> Iterable[Kernel]:
        prepared = zip(Points().of(inputs, context), Statistics().of(inputs, context), strict=True)
        return [Kernel(_native.Kernel.distance(points), columns.centred_norm) for points, columns in prepared]


@dataclass(frozen=True)
class Precomputed(View[Kernel]):
    """A Gram matrix, centred as it is read: HSIC would do so anyway, but after an offset cost digits."""

    def build(self, inputs: Sequence[Input], context: Context) -> Iterator[Kernel]:
        statistics = Statistics().of(inputs, context)
        asymmetries = _native.asymmetries(context.runner, Rows().of(inputs, context))
        for item, columns, asymmetry, centred in zip(
            inputs, statistics, asymmetries, Centred().of(inputs, context), strict=True
        ):
            rounding = 1e-2 if item.data.array.itemsize < 4 else 1e-5
            if asymmetry > rounding * max(columns.high.max(), -columns.low.min()):
                raise UnusableError(item, "is not symmetric, so it is no Gram matrix", InputError)
            row_means = (columns.mean - columns.mean.mean()) / (centred.norm or 1.0)
            source = centred.source.affine_rows(row_means, np.ones_like(row_means))
            yield Kernel(_native.Kernel.precomputed(source), centred.norm)

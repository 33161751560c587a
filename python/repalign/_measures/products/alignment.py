"""Inner products between kernel matrices."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from repalign import _native
from repalign._measures.job import Job, Product
from repalign._measures.products.inner import Inner, InnerProduct
from repalign._representation.columns import Vector
from repalign._representation.inputs import View
from repalign._representation.kernels import Kernel, Linear


@dataclass(frozen=True)
class _EveryCentring(Product[dict[str, Inner]]):
    """One run of the engine serves the uncentred, centred and debiased inner products."""

    kernel: View[Kernel]
    right_kernel: View[Kernel] | None

    def compute(self, job: Job) -> dict[str, Inner]:
        prepared = job.prepare(self.kernel, self.right_kernel)
        kernels = [kernel.native for kernel in prepared.views]
        route = job.context.route if isinstance(self.kernel, Linear) else None
        found, trace, _ = _native.align(
            job.context.runner, kernels, prepared.pairs, job.context.double, route
        )
        scale = prepared.by_pair([kernel.scale for kernel in prepared.views])
        width = prepared.by_pair([kernel.width for kernel in prepared.views])
        return {
            centring: Inner(
                cross,
                prepared.by_pair(own),
                scale,
                width,
                prepared.by_pair(trace),
                job.rows,
                prepared.by_pair(error).max(axis=0),
            )
            for centring, (cross, own, error) in found.items()
        }


@dataclass(frozen=True)
class Alignment(InnerProduct):
    kernel: View[Kernel]
    centring: Literal["uncentred", "centred", "debiased"] = "centred"
    right_kernel: View[Kernel] | None = None
    """The right input's kernel, if it differs from the left's."""

    def compute(self, job: Job) -> Inner:
        inner = job.get(_EveryCentring(self.kernel, self.right_kernel))[self.centring]
        doubtful = inner.is_doubtful(job.tolerance)
        if not job.context.double:
            return inner.redone(doubtful, job.in_double(), self)
        if isinstance(self.kernel, Linear) and job.context.route is None:
            # Debiasing subtracts the diagonal. Only the feature route adds it in first.
            return inner.redone(doubtful, job.in_double("sample"), self)
        return inner

    def direct_gap(self, job: Job, weights: Vector) -> Vector:
        assert isinstance(self.kernel, Linear), (
            "only linear kernels of centred features are subtracted directly"
        )
        pairs = [
            (x.times(x_weight), y.times(y_weight))
            for (x, y), x_weight, y_weight in zip(
                job.prepare(self.kernel.features).paired_views, *np.sqrt(weights), strict=True
            )
        ]
        return np.array(_native.squared_kernel_distances(job.context.runner, pairs))

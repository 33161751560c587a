"""Inner products between kernel matrices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from repalign import _native
from repalign._measures.job import Job, Product
from repalign._measures.products.inner import Inner, InnerProduct
from repalign._measures.products.reduction import SquaredNorm
from repalign._representation.columns import Vector
from repalign._representation.inputs import View
from repalign._representation.kernels import Kernel, Linear
from repalign._runtime import Route


@dataclass(frozen=True)
class _EveryCentring(Product[dict[str, Inner]]):
    """One run of the engine serves every way of centring the kernels."""

    kernel: View[Kernel]
    right_kernel: View[Kernel] | None

    def compute(self, job: Job) -> dict[str, Inner]:
        prepared = job.prepare(self.kernel, self.right_kernel)
        kernels = [kernel.native for kernel in prepared.views]
        found, trace, mean, _ = _native.align(
            job.context.runner, kernels, prepared.pairs, job.context.double, self._route(job)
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
                prepared.by_pair(mean),
                job.rows,
                prepared.by_pair(error).max(axis=0),
            )
            for centring, (cross, own, error) in found.items()
        }

    def _route(self, job: Job) -> Route | list[float] | None:
        """Where other measures need the cross products anyway, their norms come free."""
        if not isinstance(self.kernel, Linear):
            return None
        norms, distinct = SquaredNorm(self.kernel.features), job.left != job.right
        if job.context.route or self.right_kernel or not norms.has_company(job):
            return job.context.route
        known = np.zeros(len(distinct))
        known[distinct] = job.only(distinct).get(norms)
        return [*known]


@dataclass(frozen=True)
class Alignment(InnerProduct):
    kernel: View[Kernel]
    centring: Literal["uncentred", "centred", "debiased", "off_diagonal"] = "centred"
    right_kernel: View[Kernel] | None = None
    """The right input's kernel, if it differs from the left's."""

    def compute(self, job: Job) -> Inner:
        inner = job.get(_EveryCentring(self.kernel, self.right_kernel))[self.centring]
        doubtful = inner.is_doubtful(job.context.tolerance)
        if not job.context.double:
            return inner.redone(doubtful, job.in_double(), self)
        if isinstance(self.kernel, Linear) and job.context.route is None:
            # Debiasing subtracts the diagonal. Only the feature route adds it in first.
            return inner.redone(doubtful, job.in_double("sample"), self)
        return inner

    def parts(self) -> Iterator[Product[Any]]:
        yield self
        if isinstance(self.kernel, Linear) and self.right_kernel is None:
            yield SquaredNorm(self.kernel.features)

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

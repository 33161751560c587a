"""Products that come from the singular values and vectors of XᵀY."""

from dataclasses import dataclass

import numpy as np

from repalign import _native
from repalign._measures.job import Job, Product
from repalign._measures.products.inner import Inner, InnerProduct
from repalign._representation.columns import Vector
from repalign._representation.features import Centred, Features, Spectrum
from repalign._representation.inputs import View


@dataclass(frozen=True)
class NuclearNorm(InnerProduct):
    """‖XᵀY‖∗: the inner product of X and Y under the best rotation."""

    features: View[Features]

    def compute(self, job: Job) -> Inner:
        prepared = job.prepare(self.features)
        scale = prepared.by_pair([features.norm for features in prepared.views])
        width = prepared.by_pair([features.width for features in prepared.views])
        # An input of unit norm has norm 1 with itself, which saves the diagonal's decompositions.
        found = np.tile([1.0, 0.0], (len(job.left), 1))
        distinct = job.left != job.right
        if distinct.any():
            pairs = self._sources(job.only(distinct))
            found[distinct] = _native.nuclear_norms(job.context.runner, pairs, job.context.double)
        ones = np.ones_like(scale)
        inner = Inner(found[:, 0], ones, scale, width, ones, job.rows, found[:, 1])
        if job.context.double:
            return inner
        return inner.redone(inner.is_doubtful(job.tolerance), job.in_double(), self)

    def direct_gap(self, job: Job, weights: Vector) -> Vector:
        assert (weights == 1).all(), "only inputs of unit norm are rotated directly"
        return np.array(_native.squared_procrustes_distances(job.context.runner, self._sources(job)))

    def _sources(self, job: Job) -> list[tuple[_native.Source, _native.Source]]:
        return [(x.source, y.source) for x, y in job.prepare(self.features).paired_views]


@dataclass(frozen=True)
class WeightedCorrelation:
    mean: Vector
    width: Vector
    rows: Vector


@dataclass(frozen=True)
class ProjectionWeighted(Product[WeightedCorrelation]):
    spectrum: Spectrum

    def compute(self, job: Job) -> WeightedCorrelation:
        spectra = job.prepare(self.spectrum)
        triples = [
            (x.source, x_spectrum.basis, y_spectrum.basis)
            for (x, _), (x_spectrum, y_spectrum) in zip(
                job.prepare(Centred()).paired_views, spectra.paired_views, strict=True
            )
        ]
        mean = np.array(
            _native.projection_weighted_correlations(job.context.runner, triples, job.context.double)
        )
        return WeightedCorrelation(mean, spectra.by_pair([len(s.values) for s in spectra.views]), job.rows)

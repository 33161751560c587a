"""Products that compare two inputs' nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from repalign import _native
from repalign._measures.job import Job, Product
from repalign._representation.columns import Vector
from repalign._representation.geometry import Neighbours, Points


@dataclass(frozen=True)
class Overlap:
    shared: Vector
    jaccard: Vector
    rank_similarity: Vector


@dataclass(frozen=True)
class ListOverlap(Product[Overlap]):
    neighbours: Neighbours

    def compute(self, job: Job) -> Overlap:
        prepared = job.prepare(self.neighbours)
        return Overlap(*_native.neighbour_overlaps(job.context.runner, prepared.views, prepared.pairs))


@dataclass(frozen=True)
class ProfileCosine(Product[Vector]):
    neighbours: Neighbours
    on_distances: bool

    def compute(self, job: Job) -> Vector:
        directions, lists = job.prepare(Points("cosine")), job.prepare(self.neighbours)
        inputs = list(zip(lists.views, directions.views, strict=True))
        return np.array(
            _native.second_order_cosines(job.context.runner, inputs, lists.pairs, self.on_distances)
        )

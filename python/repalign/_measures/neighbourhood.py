"""Measures on each row's nearest neighbours."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeVar

from repalign._errors import require
from repalign._measures.definition import ORTHOGONAL, ROW_SCALING, SIMILARITY, TRANSLATION, Definition
from repalign._measures.job import Product
from repalign._measures.products.neighbours import ListOverlap, Overlap, ProfileCosine
from repalign._measures.registry import declare
from repalign._representation.columns import Vector
from repalign._representation.geometry import Metric, Neighbours

E = TypeVar("E")


def _on_neighbours(
    k: int, metric: Metric, product: Callable[[Neighbours], Product[E]], score: Callable[[E], Vector]
) -> Definition[E]:
    require(k >= 1, f"k must be at least 1, not {k}")
    return Definition(
        needs=product(Neighbours(k, metric)),
        score=score,
        higher_is_similar=True,
        range=(0.0, 1.0),
        invariances=ORTHOGONAL | ROW_SCALING if metric == "cosine" else SIMILARITY,
        min_rows=k + 1,
        min_rows_because=f", since k={k} must be less than their number",
    )


@declare("neighbourhood", "Huh et al. 2024")
def mutual_knn(*, k: int = 10, metric: Metric = "cosine") -> Definition[Overlap]:
    """The share of a row's nearest neighbours that two inputs have in common.

    The mean over rows of |A∩B|/k, where A and B are the row's neighbours in x (n×p) and in y (n×q).

    Args:
        k: The number of neighbours. A row is never its own, and ties go to the lower index.
        metric: "cosine" or "euclidean".

    >>> round(ra.mutual_knn(x, y), 4)
    0.434
    """
    return _on_neighbours(k, metric, ListOverlap, lambda overlap: overlap.shared)


@declare("neighbourhood", "Klabunde et al. 2025")
def jaccard(*, k: int = 10, metric: Metric = "cosine") -> Definition[Overlap]:
    """The Jaccard index of a row's nearest neighbours in two inputs.

    The mean over rows of |A∩B|/|A∪B|, where A and B are the row's neighbours in x (n×p) and in y (n×q).

    Args:
        k: The number of neighbours. A row is never its own, and ties go to the lower index.
        metric: "cosine" or "euclidean".

    >>> round(ra.jaccard(x, y, k=5), 4)
    0.2918
    """
    return _on_neighbours(k, metric, ListOverlap, lambda overlap: overlap.jaccard)


@declare("neighbourhood", "Wang et al. 2020")
def rank_similarity(*, k: int = 10, metric: Metric = "cosine") -> Definition[Overlap]:
    """Agreement on the order of the shared nearest neighbours.

    The mean over rows of Σ 2/((1 + |r − r′|)(r + r′)), over the m neighbours that x (n×p) and y (n×q) share
    at ranks r and r′, divided by 1 + 1/2 + … + 1/m. A row that shares none scores 0.

    Args:
        k: The number of neighbours. A row is never its own, and ties go to the lower index.
        metric: "cosine" or "euclidean".

    >>> round(ra.rank_similarity(x, y), 4)
    0.3943
    """
    return _on_neighbours(k, metric, ListOverlap, lambda overlap: overlap.rank_similarity)


@declare("neighbourhood", "Hamilton et al. 2016")
def second_order_cosine(
    *, k: int = 10, metric: Metric = "cosine", on: Literal["distance", "similarity"] = "distance"
) -> Definition[Vector]:
    """Agreement on how near a row is to its neighbours in either input.

    The mean over rows of the cosine between the row's cosine distances to A∪B in x (n×p) and in y (n×q). Two
    vectors of zeros, which duplicate rows can give, count as 1, and one counts as 0.

    Args:
        k: The number of neighbours. A row is never its own, and ties go to the lower index.
        metric: "cosine" or "euclidean". It only chooses the neighbours.
        on: "similarity" uses cosine similarities instead. That is the textbook form, which is near 1 for any
            inputs with a large mean row.

    >>> round(ra.second_order_cosine(x, y), 4)
    0.6242
    """
    general = _on_neighbours(
        k, metric, lambda lists: ProfileCosine(lists, on == "distance"), lambda mean: mean
    )
    return replace(
        general, range=(0.0 if on == "distance" else -1.0, 1.0), invariances=general.invariances - TRANSLATION
    )

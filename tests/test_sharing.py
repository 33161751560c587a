"""Measures that are asked for together share their work, and still give their own values."""

import pickle
from collections import Counter

import numpy as np
import pytest

import repalign as ra
from repalign import _native
from repalign.compat.resi import ALL_MEASURES
from support import (
    MEASURES,
    TOLERANCE,
    both_precisions,
    by_definition,
    grid,
    layers,
    near,
    on_features,
    unwarned,
)

A, B, C = layers((6, 7, 8))
COUNTED = [
    "column_moments",
    "points",
    "directions",
    "spectra",
    "whiten",
    "rotated_inner_products",
    "nearest",
    "distance_matrices",
    "cross_products",
    "nuclear_norms",
]


@pytest.fixture
def calls(monkeypatch):
    """How many results each function of the core gave."""
    counts = Counter()

    def counted(name, function):
        def call(*given):
            results = function(*given)
            counts[name] += len(results)
            return results

        return call

    def align(runner, kernels, pairs, double, route, needs_margins, run=_native.align):
        counts["alignments"] += 0 if isinstance(route, list) else len(pairs)
        return run(runner, kernels, pairs, double, route, needs_margins)

    for name in COUNTED:
        monkeypatch.setattr(_native, name, counted(name, getattr(_native, name)))
    monkeypatch.setattr(_native, "align", align)
    return counts


def test_a_shape_mismatch_raises_before_any_work(calls):
    with pytest.raises(
        ra.InputError, match=r"xs\[0\] has shape \(60, 6\) and ys\['short'\] has shape \(59, 8\)"
    ):
        ra.pairwise([A, B], {"short": C[1:]})
    assert not calls


def test_a_sweep_of_resis_measures_makes_each_view_and_product_once(calls):
    sweep = [entry.measure for name, entry in ALL_MEASURES.items() if name != "GeometryScore"]
    xs, ys = layers((6, 7)), layers((8, 9, 5), seed=1)
    with unwarned():
        assert not ra.pairwise(xs, ys, [*sweep, "gulp", "rsm_difference"]).problems
    inputs, pairs = 5, 6
    assert calls == {
        # The rows as they are, and at unit length for concentricity.
        "column_moments": 2 * inputs,
        "points": inputs,
        # For cosines and for correlations.
        "directions": 2 * inputs,
        "spectra": inputs,
        # By cosine and by Euclidean distance.
        "nearest": 2 * inputs,
        "distance_matrices": inputs,
        # Of the centred inputs and of their bases, and the loadings of PWCCA's first arguments.
        "cross_products": 2 * pairs + len(xs),
        # Of the uncentred inputs, which need no spectrum.
        "whiten": inputs,
        # The product of the rows at unit length, for the aligned cosine.
        "rotated_inner_products": pairs,
        # Procrustes and SVCCA.
        "nuclear_norms": 2 * pairs,
        # Distances, ranks, uncentred bases, and a basis against a centred input.
        "alignments": 4 * pairs,
    }


def test_many_ridges_share_one_decomposition(calls):
    ra.pairwise([A], [B], [f"gulp:lam={lam}" for lam in (0, 0.01, 0.1, 1)])
    assert (calls["spectra"], calls["whiten"]) == (2, 0)


def test_both_orders_of_a_pair_come_from_one_product(calls):
    ra.pairwise([A, B, C], None, ["cca", "pwcca"])
    assert calls["cross_products"] == 6 + 3


@both_precisions
@pytest.mark.parametrize("is_square", [True, False])
@pytest.mark.parametrize("widths", [(7, 9, 5, 8), (7, 80, 70, 8)], ids=str)
@pytest.mark.parametrize("memory", [None, "1kB"])
def test_a_sweep_gives_what_each_measure_gives_alone(dtype, is_square, widths, memory):
    xs = layers(widths, dtype=dtype)
    sides = (xs, None) if is_square else (xs[:2], xs[2:])
    sweep = [m for m in MEASURES if on_features(m)]
    with unwarned():
        scores = ra.pairwise(*sides, sweep, memory=memory)
    for m in sweep:
        assert scores[str(m)] == near(grid(*sides, m), TOLERANCE[dtype]), m


def test_an_input_that_fails_one_measure_keeps_its_other_scores():
    with_zero_row = np.vstack([A[:-1], np.zeros(6)])
    with unwarned():
        scores = ra.pairwise([with_zero_row, B], [C], ["jaccard", "procrustes", "aligned_cosine", "rsa"])
    assert [problem[:2] for problem in scores.problems] == [("jaccard", "0"), ("rsa", "0")]


def test_a_representation_keeps_its_views_between_calls(calls):
    kept = ra.Representation(A)
    first = ra.gulp(kept, B)
    ra.gulp(kept, C)
    assert calls["whiten"] == 3
    assert ra.gulp(pickle.loads(pickle.dumps(kept)), B) == first


def test_an_asymmetric_measure_is_redone_in_float64_in_both_orders():
    x, y = layers((12, 12), dtype=np.float32)
    # Canonical correlations that nearly repeat leave float32 in doubt of their weights.
    xs = [x, x + np.float32(1e-3) * y]
    expected = [[by_definition(ra.measure("pwcca"), a, b) for b in xs] for a in xs]
    assert grid(xs, None, "pwcca") == near(np.array(expected), 1e-5)

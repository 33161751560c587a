"""`pairwise`, and the Scores that it returns."""

import pickle
from collections import Counter

import numpy as np
import pytest

import repalign as ra
from repalign import _native
from support import layers, near

A, B, C = layers((6, 7, 8))


@pytest.fixture
def calls(monkeypatch):
    """How many inputs or pairs each function of the core was given."""
    counts = Counter()

    def counted(name, function):
        def call(runner, items, *rest):
            counts[name] += len(items)
            return function(runner, items, *rest)

        return call

    for name in ("column_moments", "spectra", "nearest", "nuclear_norms"):
        monkeypatch.setattr(_native, name, counted(name, getattr(_native, name)))
    return counts


@pytest.mark.parametrize(
    ("xs", "labels"),
    [
        ([A, B], ["0", "1"]),
        ((z for z in [A, B]), ["0", "1"]),
        ({"late": A, 3: B}, ["late", "3"]),
        ({"bert": {0: A, 1: B}, "gpt": {"h": C}}, ["bert/0", "bert/1", "gpt/h"]),
    ],
)
def test_labels(xs, labels):
    scores = ra.pairwise(xs)
    assert scores.rows == scores.columns == labels


@pytest.mark.parametrize(
    ("xs", "message"),
    [
        (A, r"\[x\].*list\(x\)"),
        ([], "no representations"),
        ("layers.npz", "load"),
        ({"bert": [A, A]}, "list of matrices"),
        ({1: A, "1": B}, "label '1' 2 times"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_bad_collections_are_explained(xs, message):
    with pytest.raises(ra.InputError, match=message):
        ra.pairwise(xs)


def test_a_shape_mismatch_raises_before_any_work(calls):
    with pytest.raises(
        ra.InputError, match=r"xs\[0\] has shape \(60, 6\) and ys\['short'\] has shape \(59, 8\)"
    ):
        ra.pairwise([A, B], {"short": C[1:]})
    assert not calls


def test_measures_share_their_views_and_products(calls):
    spectral = ["gulp", "gulp:lam=1", "cca_r2", "linear_regression"]
    ra.pairwise([A, B], [C], [*spectral, "bures", "procrustes", "angular_shape", "jaccard", "mutual_knn"])
    # Each input is read once as it is, and once with rows of unit length.
    assert calls == {"column_moments": 6, "spectra": 3, "nearest": 3, "nuclear_norms": 2}


def test_a_representation_keeps_its_views_between_calls(calls):
    kept = ra.Representation(A)
    first = ra.gulp(kept, B)
    ra.cca(kept, C)
    assert calls["spectra"] == 3
    assert ra.gulp(pickle.loads(pickle.dumps(kept)), B) == first


def test_looking_up_a_measure():
    scores = ra.pairwise([A], [B, C], ["cka", "gulp:lam=0.1", "jaccard:k=3", "jaccard:k=4", "cka"])
    assert list(scores) == ["cka", "gulp:lam=0.1", "jaccard:k=3", "jaccard:k=4"]
    for key in ("gulp", "gulp:lam=0.10", ra.measure("gulp", lam=0.1)):
        assert scores[key].tolist() == [[near(ra.gulp(A, z, lam=0.1), 1e-12) for z in (B, C)]]
    with pytest.raises(KeyError, match="ambiguous"):
        scores["jaccard"]
    with pytest.raises(KeyError, match="not among"):
        scores["gulp:lam=0.2"]
    with pytest.raises(ra.InputError, match="several measures"):
        np.asarray(scores)


def test_a_matrix_is_a_float64_copy():
    scores = ra.pairwise([A.astype(np.float32)])
    scores["cka"][0, 0] = np.asarray(scores)[0, 0] = 5
    assert scores["cka"].dtype == np.float64
    assert scores["cka"][0, 0] == near(1, 1e-5)


def test_best_matches_follow_the_measures_direction():
    matrix = [[0.1, 0.9], [0.8, 0.2], [np.nan, np.nan]]
    assert ra.Scores.from_matrix(matrix, "cka", "abc", "uv").best_match() == {"a": "v", "b": "u", "c": None}
    assert ra.Scores.from_matrix(matrix, "gulp", "abc", "uv").best_match() == {"a": "u", "b": "v", "c": None}


def test_no_input_is_its_own_best_match():
    assert ra.pairwise({"a": A, "near a": A**3, "c": C}).best_match()["a"] == "near a"


def test_from_matrix_lists_gaps_and_checks_labels():
    [problem] = ra.Scores.from_matrix([[1, np.inf]], "cka").problems
    assert problem[:3] == ("cka", "0", "1")
    with pytest.raises(ra.InputError, match="1 rows, but 2 labels"):
        ra.Scores.from_matrix([[1, 2]], "cka", ["a", "b"])


def test_to_frame_is_tidy():
    frame = ra.Scores.from_matrix([[0.25, 0.5]], "cka", ["a"], ["u", "v"]).to_frame()
    assert frame.to_dict("list") == {
        "measure": ["cka", "cka"],
        "row": ["a", "a"],
        "column": ["u", "v"],
        "value": [0.25, 0.5],
    }


def test_scores_print_as_a_table_and_pickle():
    scores = ra.Scores.from_matrix([[0.25, 0.5], [0.75, 0.125]], "procrustes", ["a", "long"], ["u", "v"])
    assert repr(pickle.loads(pickle.dumps(scores))).splitlines() == [
        "procrustes (lower is more similar; * marks each row's best match)",
        "          u       v",
        "a     0.250*  0.500",
        "long  0.750   0.125*",
    ]

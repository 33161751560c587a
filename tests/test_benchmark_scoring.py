"""The scoring of the ReSi tests, against worked values and the definitions written out."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax
from scipy.stats import spearmanr

import repalign as ra
from repalign.benchmark import accuracy_correlation, group_separation, layer_monotonicity, output_correlation
from repalign.benchmark._groups import separation
from repalign.benchmark._outcome import spearman
from support import layers

GROUPS = np.repeat([0, 1, 2], 5)
WORKED = np.array([[1, 0.9, 0.5, 0.6], [0.9, 1, 0.8, 0.4], [0.5, 0.8, 1, 0.7], [0.6, 0.4, 0.7, 1]])
each_kind = pytest.mark.parametrize("is_symmetric", [True, False])


def noise(seed, size=15, is_symmetric=True):
    matrix = np.random.default_rng(seed).random((size, size))
    return matrix + matrix.T if is_symmetric else matrix


def plain_separation(inside, across):
    precision = np.mean([sum(inside >= own) / (sum(inside >= own) + sum(across >= own)) for own in inside])
    return precision, np.mean([a > b for a in inside for b in across])


def test_the_worked_values():
    found = separation(np.array([0.9, 0.6, 0.7, 0.6, 0.1]), np.arange(5) < 2, np.ones((1, 5)))
    assert found[0] == pytest.approx([0.75, 2 / 3])
    for outcome in (layer_monotonicity(WORKED), layer_monotonicity(1 - WORKED, higher_is_similar=False)):
        assert (outcome.correlation, outcome.conformity) == pytest.approx((0.75, 0.75))


@each_kind
def test_group_separation_with_ties_and_unequal_groups(is_symmetric):
    groups = np.array(list("abcabcabaa"))
    matrix = (noise(0, 10, is_symmetric) + 0.3 * np.equal.outer(groups, groups)).round(1)
    each = []
    for group in "abc":
        members = np.add.outer(groups == group, (groups == group).astype(int)) * (1 - np.eye(10))
        each.append(plain_separation(matrix[members == 2], matrix[members == 1]))
    found = group_separation(matrix, groups)
    assert (found.auprc, found.conformity) == pytest.approx(np.mean(each, axis=0))
    assert group_separation(-matrix, groups, higher_is_similar=False) == found


def test_a_weight_counts_as_repeating_a_pair():
    rng = np.random.default_rng(1)
    scores, other, weights = rng.integers(6, size=(3, 30)).astype(float)
    is_in, repeats = np.arange(30) < 10, np.repeat(np.arange(30), weights.astype(int))
    expected = plain_separation(scores[repeats][is_in[repeats]], scores[repeats][~is_in[repeats]])
    assert separation(scores, is_in, weights[None])[0] == pytest.approx(expected)
    assert spearman(scores, other, weights[None]) == pytest.approx(
        spearmanr(scores[repeats], other[repeats])[0]
    )


def test_monotonicity_of_an_asymmetric_matrix_and_of_several_models():
    def plain(matrix):
        runs = [
            [matrix[i, j] for j in side] for i in range(6) for side in (range(i + 1, 6), range(i - 1, -1, -1))
        ]
        correlations = [-spearmanr(run, range(len(run)))[0] for run in runs if len(run) > 1]
        return np.mean(correlations), np.mean(
            [near > far for run in runs for near, far in combinations(run, 2)]
        )

    matrices = [noise(seed, 6, False) for seed in range(4)]
    found = layer_monotonicity(matrices)
    assert (found.correlation, found.conformity) == pytest.approx(np.mean([*map(plain, matrices)], axis=0))
    assert found.estimates["correlation"].low < found.correlation < found.estimates["correlation"].high
    assert layer_monotonicity(matrices[0]).estimates["correlation"].low is None


@each_kind
def test_correlations_with_predictions(is_symmetric):
    matrix, pairs = noise(2, 6, is_symmetric), list(permutations(range(6), 2))
    hits, logits = np.array([80, 81, 82, 84, 84, 90]), layers([4] * 6)

    def plain(gap):
        return pytest.approx(
            spearmanr([-matrix[pair] for pair in pairs], [gap(*sorted(pair)) for pair in pairs])[0]
        )

    assert accuracy_correlation(matrix, hits / 100).correlation == plain(lambda i, j: abs(hits[i] - hits[j]))
    assert output_correlation(matrix, logits).correlation == plain(
        lambda i, j: np.mean(jensenshannon(softmax(logits[i], 1), softmax(logits[j], 1), axis=1) ** 2)
    )
    assert output_correlation(matrix, logits, difference="disagreement").correlation == plain(
        lambda i, j: np.mean(logits[i].argmax(1) != logits[j].argmax(1))
    )


def test_scores_bring_their_direction_labels_and_models():
    arrays = dict(zip("abcdef", layers([5] * 6), strict=True))
    scores = ra.pairwise(arrays, None, ["cka", "procrustes"])
    groups = dict(zip("fedcba", "yyyxxx", strict=True))
    found = group_separation(scores, groups, measure="procrustes")
    assert found == group_separation(-scores["procrustes"], list("xxxyyy"))
    with pytest.raises(ra.InputError, match="contradicts procrustes"):
        group_separation(scores, groups, True, measure="procrustes")
    models = {seed: dict(enumerate(layers([5] * 4, seed=seed))) for seed in range(3)}
    separately = layer_monotonicity([ra.pairwise(own, None, "gulp") for own in models.values()])
    assert layer_monotonicity(ra.pairwise(models, None, "gulp")) == separately


def test_a_constant_measure_is_never_rewarded():
    flat = np.ones((15, 15))
    for found in (
        group_separation(flat, GROUPS),
        layer_monotonicity(flat),
        accuracy_correlation(flat, GROUPS),
    ):
        assert found.failure == "the measure gives every pair the same score"
        assert all(own.value <= own.chance for own in found.estimates.values())
    assert group_separation(flat, GROUPS).conformity == layer_monotonicity(flat).conformity == 0


@pytest.mark.parametrize("pair", [(0, 1), (0, 14)])
def test_a_missing_score_counts_against_the_measure(pair):
    perfect = np.equal.outer(GROUPS, GROUPS) - 0.01 * np.abs(np.subtract.outer(range(15), range(15)))
    assert group_separation(perfect, GROUPS).auprc == layer_monotonicity(perfect).conformity == 1
    perfect[pair] = perfect[pair[::-1]] = np.nan
    found = group_separation(perfect, GROUPS)
    assert max(found.auprc, found.conformity) < 1
    assert found.failure == "the measure has no score for 1 of 105 pairs"
    with pytest.warns(ra.ReliabilityWarning, match="no score for 1 of 105"):
        assert layer_monotonicity(perfect).conformity < 1
    with pytest.warns(ra.ReliabilityWarning, match="no score for 1 of 105"):
        assert np.isnan(accuracy_correlation(perfect, GROUPS).correlation)


@each_kind
@pytest.mark.parametrize(
    "scoring",
    [
        lambda matrix: group_separation(matrix, GROUPS, resamples=0),
        lambda matrix: layer_monotonicity(matrix[:5, :5]),
        lambda matrix: accuracy_correlation(matrix, np.arange(15), resamples=0),
    ],
    ids=["groups", "layers", "accuracy"],
)
def test_a_random_measure_averages_the_stated_chance(scoring, is_symmetric):
    found = [scoring(noise(seed, 15, is_symmetric)).estimates for seed in range(600)]
    for name, first in found[0].items():
        values = [own[name].value for own in found]
        assert np.mean(values) == pytest.approx(first.chance, abs=3.5 * np.std(values) / np.sqrt(600))


def test_intervals_feel_that_pairs_share_models():
    def draw(seed):
        rng = np.random.default_rng(seed)
        points = rng.standard_normal((24, 2)) + np.repeat([0, 1, 2], 8)[:, None]
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        return group_separation(distances, np.repeat([0, 1, 2], 8), False, resamples=200).estimates[
            "conformity"
        ]

    value, _, low, high = np.transpose([draw(seed) for seed in range(150)])
    assert 0.88 <= np.mean((low <= value.mean()) & (value.mean() <= high)) < 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: group_separation(WORKED, [0, 0, 0, 1]), r"sizes are \[3, 1\]"),
        (lambda: group_separation(WORKED, [0, 1]), "2 labels"),
        (lambda: group_separation(WORKED[:3], [0, 0, 1]), "must be square"),
        (lambda: layer_monotonicity(WORKED[:2, :2]), "at least 3 layers"),
        (lambda: accuracy_correlation(WORKED, [0.5, 0.6]), "4 finite numbers"),
        (lambda: accuracy_correlation(WORKED, [0.5] * 4), "by the same amount"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((ra.InputError, ra.UndefinedError), match=cause):
        call()


def test_the_interval_of_a_few_models_layers_covers():
    found = [layer_monotonicity([noise(3 * seed + i, 6) for i in range(3)]).estimates for seed in range(300)]
    assert 0.92 <= np.mean([own["correlation"].low <= 0 <= own["correlation"].high for own in found]) <= 0.98


def test_a_series_is_matched_by_its_index():
    pd = pytest.importorskip("pandas")
    scores, values = ra.Scores.from_matrix(WORKED, "cka", "wxyz"), {"w": 1, "y": 2, "x": 1, "z": 2}
    assert group_separation(scores, pd.Series(values)) == group_separation(scores, [1, 1, 2, 2])
    assert accuracy_correlation(WORKED, pd.Series([1, 2, 4, 8])) == accuracy_correlation(WORKED, [1, 2, 4, 8])

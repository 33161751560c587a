"""GULP's guarantee, against ridge regressions written out."""

import numpy as np
import pytest
from scipy.stats import spearmanr

import repalign as ra
from repalign import probes
from support import layers, near


def predictions(x, targets, lam, train=slice(None), test=slice(None)):
    x = x - x[train].mean(axis=0)
    x = x / np.sqrt(np.square(x[train]).sum(axis=1).mean())
    seen = x[train]
    return x[test] @ np.linalg.solve(
        seen.T @ seen + len(seen) * lam * np.eye(x.shape[1]), seen.T @ targets[train]
    )


@pytest.mark.parametrize(("widths", "lam"), [((5, 8), 0), ((5, 8), 0.01), ((70, 50), 0.01), ((3, 3), 1)])
def test_the_worst_task_attains_the_bound_and_no_task_passes_it(widths, lam):
    x, y = layers(widths, rows=40)
    bound, tasks = probes.ridge_bound(x, y, lam), np.random.default_rng(0).standard_normal((40, 4000))
    gaps = [
        np.square(predictions(x, own, lam) - predictions(y, own, lam)).mean(axis=0)
        for own in (bound.worst_task, tasks)
    ]
    assert (np.square(bound.worst_task).mean(), gaps[0]) == near((1, bound.worst), 1e-8)
    assert (gaps[1] / np.square(tasks).mean(axis=0)).max() < bound.worst <= bound.gulp_squared
    assert bound.gulp_squared == near(ra.gulp(x, y, lam=lam, squared=True), 1e-8)
    assert 40 * gaps[1].mean() == pytest.approx(bound.gulp_squared, rel=0.05)


@pytest.mark.filterwarnings("ignore::repalign.ReliabilityWarning")
def test_the_worked_path():
    path = probes.gulp_path([[0, 0], [1, 0], [0, 2], [3, 1]], [1, 0, 2, 5])
    assert [path[lam] ** 2 for lam in (0, 0.01, 1)] == near([1.3658008658, 1.3038910454, 0.1794643007], 1e-9)


def test_disagreement_is_on_held_out_rows():
    x, y, targets = layers((5, 8, 2), rows=50)
    test, train = np.split(np.random.RandomState(0).permutation(50), [15])
    expected = np.square(
        predictions(x, targets, 0.1, train, test) - predictions(y, targets, 0.1, train, test)
    ).mean()
    assert np.asarray(probes.disagreement([x, y], 0.1, targets=targets)) == near(
        expected * (1 - np.eye(2)), 1e-10
    )


def test_gulp_predicts_disagreement():
    xs = layers((6, 12, 20, 8, 15, 10, 30), rows=600, drift=0.3)
    scores, outcome = ra.pairwise(xs, None, ["gulp", "cka"]), probes.disagreement(xs)
    found, above = probes.rank_correlations(scores, outcome), np.triu_indices(7, 1)
    assert found["cka"] == near(spearmanr(-scores["cka"][above], np.asarray(outcome)[above]).statistic, 1e-12)
    assert found["gulp"] > max(0.95, found["cka"])


def test_bad_input_is_named():
    x, y = layers((4, 4))
    with pytest.raises(ra.UndefinedError, match="y is constant"):
        probes.gulp_path(x, 0 * y)
    with pytest.raises(ra.InputError, match="lam must be at least 0"):
        probes.ridge_bound(x, y, -1)
    with pytest.raises(ra.InputError, match="the same inputs"):
        probes.rank_correlations(ra.pairwise([x, y, x]), probes.disagreement([x, y]))

"""Closed forms against direct scores, and audits of pairs whose faults are planted."""

import numpy as np
import pytest

import reference
import repalign as ra
from repalign import reliability
from support import as_kind, each_measure, layers, near, score

X, Y = layers((9, 6), rows=200)
MOVED = np.arange(200) % 3 == 0


def noise(rows, width, seed=0):
    return np.random.default_rng(seed).standard_normal((2, rows, width))


def test_the_worked_translation():
    x, moved = [[0, 0], [1, 0], [0, 2], [3, 1]], [False, False, True, True]
    assert reliability.translation_curve(x, moved, [0, 1], [1, 10]) == near(
        [0.9126280560, 0.5113957046], 1e-10
    )
    assert reliability.translation_limit(x, moved) == near(0.4924101124, 1e-10)


@pytest.mark.parametrize("x", [X, 1e-20 * X, noise(200, 300)[0] + 1000], ids=["tall", "tiny", "wide"])
def test_the_curve_is_cka_with_the_shifted_copy(x):
    direction, distances = np.cos(np.arange(x.shape[1])), np.array([-5, 0, 0.3, 4, 1e3]) * x.std()
    copies = [x + c * np.outer(MOVED, direction / np.linalg.norm(direction)) for c in distances]
    assert reliability.translate(x, MOVED, direction, distances[3]) == pytest.approx(copies[3], rel=1e-12)
    assert reliability.translation_curve(x, MOVED, direction, distances) == near(
        [reference.cka(x, own) for own in copies], 1e-9
    )
    limit = reliability.translation_limit(x, MOVED)
    assert reliability.translation_curve(x, MOVED, direction, [1e200]) == near([limit], 1e-12)


def test_the_limits_are_the_published_ones():
    x, rho = X - X.mean(axis=0), MOVED.mean()
    spectrum = np.linalg.eigvalsh(x.T @ x / 200)
    expected = rho / (1 - rho) * np.square(x[MOVED].mean(axis=0)).sum() / np.linalg.norm(spectrum)
    assert reliability.translation_limit(X, MOVED) == near(expected, 1e-12)
    assert reliability.translation_limit(X, np.arange(200) == 4) == near(
        x[4] @ x[4] / 199 / np.linalg.norm(spectrum), 1e-12
    )
    assert reliability.translation_limit(X, np.ones(200, bool)) == 1


def test_a_shift_in_a_heads_null_space_moves_cka_and_no_logit():
    head = noise(3, 9)[0]
    shifted = reliability.translate(X, MOVED, reliability.null_space_direction(head), 1000)
    assert shifted @ head.T == near(X @ head.T, 1e-10)
    assert score("cka", X, shifted) < 0.05


def test_outliers_and_maps_have_the_size_asked_for():
    assert np.linalg.norm(reliability.add_outliers(X, MOVED, 7) - X, axis=1) == near(7 * MOVED, 1e-12)
    assert np.linalg.cond(reliability.random_invertible_map(np.eye(9), 50)) == near(50, 1e-10)


def test_a_profile_tells_the_measures_apart():
    profile = reliability.sensitivity(X, ["cka", "cca", "mutual_knn:metric=euclidean"], head=noise(2, 9)[0])
    assert (profile.rows[2], len(profile.rows), profile.columns[-1]) == ("invertible map", 4, "1000")
    assert np.array([profile[key][:, 0] for key in profile]) == near(1, 1e-8)
    assert profile["cka"][[0, 1, 3], -1].max() < 0.05
    assert profile["cka"][2, -1] < 0.8 < profile["cca"][2, -1] == near(1, 1e-8)
    assert profile["mutual_knn"][0, -1] > 0.98


@pytest.mark.parametrize("widths", [(5, 3), (70, 40)])
@pytest.mark.parametrize("outlier", [0, 30, 1e9])
def test_leaving_one_out_is_exact(widths, outlier):
    x, y = layers(widths, rows=30)
    x[3] += outlier
    y[8] -= outlier
    expected = [reference.cka(np.delete(x, i, 0), np.delete(y, i, 0)) for i in range(30)]
    assert reliability.leave_one_out_cka(x, y) == near(expected, 1e-8)


@pytest.mark.parametrize("m", ["cka", "cka:kernel=rbf,bandwidth=30", "procrustes", "distance_correlation"])
@pytest.mark.parametrize("planted", [[17], [5, 90, 151]])
def test_outliers_shared_by_unrelated_inputs_are_named(m, planted):
    x, y = noise(200, 20)
    x[planted], y[planted] = 30 + x[planted], 30 + y[planted]
    found = reliability.audit(x, y, m)
    assert sorted(found.influential_rows[: len(planted)]) == planted
    rest = [np.delete(own, planted, 0) for own in (x, y)]
    assert found.rows[len(planted) - 1].score_without_these == near(score(m, *rest), 1e-8)
    assert not found.trustworthy
    assert all(str(row) in found.alarms[0] for row in planted)
    assert found.summary.endswith("not to be trusted as it stands.")


def test_an_outlier_that_hides_a_similarity_is_named():
    found = reliability.audit(X, reliability.add_outliers(X, np.arange(200) == 3, 500))
    assert found.alarms == ["Row 3 decides it: without it the score is 1.000."]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("rows", "widths", "drift"), [(100, (8, 8), 0.3), (300, (40, 25), 0.6), (200, (2, 3), 0.1)]
)
def test_an_honest_pair_raises_no_alarm(seed, rows, widths, drift):
    assert reliability.audit(*layers(widths, rows, seed, drift=drift)).alarms == []


def test_unrelated_inputs_are_said_to_be():
    found = reliability.audit(*noise(300, 10))
    assert found.trustworthy
    assert "no similarity beyond chance" in found.summary


@pytest.mark.parametrize(("m", "shape"), [("cka", (64, 2000)), ("cca", (20, 50))])
def test_a_score_that_comes_from_chance_is_not_trusted(m, shape):
    found = reliability.audit(*noise(*shape), m)
    assert found.score > 0.95
    assert "mostly chance" in found.alarms[0]


def test_a_dominant_unit_and_its_confound_are_named():
    x, y = noise(400, 30)
    lengths = np.random.default_rng(1).integers(3, 40, 400)
    x[:, 11] += 300 / lengths
    y += 20 / lengths[:, None] * np.cos(np.arange(30))
    found = reliability.audit(x, y, covariates={"length": lengths, "noise": x[:, 0]})
    unit, terms = found.parts[0], np.square((x - x.mean(axis=0)).T @ y).sum(axis=1)
    assert unit[:3] == ("x", "unit", 11)
    assert unit[3:] == near(
        (x[:, 11].var() / x.var(axis=0).sum(), terms[11] / terms.sum(), score("cka", np.delete(x, 11, 1), y)),
        1e-8,
    )
    assert [own.share > 0.9 for own in found.covariates] == [True, False]
    assert "Unit 11 of x is dominant" in found.summary
    assert "confounded with length" in found.summary
    assert "with noise" not in found.summary


def test_one_shared_direction_is_named_and_labels_get_their_share():
    x, y = noise(300, 20)
    halves = np.arange(300) % 2
    found = reliability.audit(
        x + 3 * halves[:, None], y - 3 * halves[:, None], labels=np.array(["cat", "dog"])[halves]
    )
    assert "rests on one direction" in found.alarms[0]
    assert found.labels.share > 0.99
    assert found.labels.score_without == near(score("cka", x, y), 0.01)


def test_one_direction_that_hides_a_similarity_is_named():
    found = reliability.audit(X, reliability.translate(X, MOVED, np.ones(9), 100))
    assert "One direction of y" in found.alarms[0]


def test_other_families_catch_a_measure_that_is_blind():
    x = noise(300, 12)[0]
    found = reliability.audit(x, -x, "hard_correlation_match")
    assert len({own.family for own in found.opinions}) == 5
    assert "Other families of measures disagree" in found.summary


@each_measure(
    lambda m: m.paired and (not m.parameters or m == ra.measure(m.name) or m.input_kind != "features")
)
def test_every_measure_can_be_audited(m):
    x, y = (as_kind(m, own[:44]) for own in (X, Y))
    found = reliability.audit(x, y, m, permutations=19, labels=np.arange(44) % 2)
    assert found.score == near(score(m, x, y), 1e-8)
    assert "nan" not in repr(found).split()


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_an_audit_of_a_few_rows_says_what_it_lacks(rows):
    assert "no interval" in repr(reliability.audit(X[:rows], Y[:rows]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reliability.translation_limit(X, [0, 1]), "boolean mask"),
        (lambda: reliability.translation_curve(X, MOVED, [1, 0], [1]), "2 entries, but x has 9"),
        (lambda: reliability.translate(X, MOVED, np.zeros(9), 1), "all zeros"),
        (lambda: reliability.translation_curve(X, MOVED, np.ones(9), [np.inf]), "translation_limit"),
        (lambda: reliability.null_space_direction(np.eye(3)), "sees every direction"),
        (lambda: reliability.sensitivity(X, head=np.ones((1, 4))), "takes 4 features"),
        (lambda: reliability.audit(X, Y, "imd"), "does not pair"),
        (lambda: reliability.audit(X, Y, labels=[1, 2]), "2 labels"),
        (lambda: reliability.audit(X, Y, labels=X[:, 0]), "as covariates"),
        (lambda: reliability.audit(X, Y, covariates=np.ones(3)), "each of 200 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ra.InputError, match=message):
        call()


@pytest.mark.parametrize("count", [8, 10, 25])
def test_outliers_that_hide_each_other_are_found(count):
    random = np.random.RandomState(0)
    x, y = random.randn(2, 1000, 10)
    x[:count] = y[:count] = 100 * random.randn(count, 10)
    found = ra.reliability.audit(x, y, permutations=19)
    assert sorted(found.influential_rows[:count]) == list(range(count))
    assert "decide it" in found.alarms[0]


def test_a_covariate_in_another_order_is_refused():
    pd = pytest.importorskip("pandas")
    x = pd.DataFrame(np.random.RandomState(0).randn(50, 4))
    with pytest.raises(ra.InputError, match="same index in another order"):
        ra.reliability.audit(x, x, covariates={"z": x[0].sort_values()})

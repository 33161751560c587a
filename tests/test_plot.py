"""Heatmaps."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import repalign as ra
from support import layers


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def panels(figure):
    return [ax for ax in figure.axes if ax.images]


@pytest.mark.parametrize(("m", "similar"), [("cka", 0.9), ("procrustes", 0.1)])
def test_bright_means_similar_and_the_best_match_is_marked(m, similar):
    [ax] = panels(ra.Scores.from_matrix([[0.5, similar]], m).plot())
    other, best = ax.images[0].to_rgba(np.array([0.5, similar]))[:, :3].sum(axis=1)
    assert best > other
    assert ax.collections[0].get_offsets().tolist() == [[1, 0]]


def test_a_panel_for_each_measure_and_model_with_one_scale_a_measure():
    a, b, c, d = layers((5, 5, 5, 5))
    scores = ra.pairwise({"m": {0: a, 1: b}}, {"p": {0: a, 1: c}, "q": {0: b, 1: d}}, ["cka", "gulp"])
    drawn = panels(scores.plot())
    assert [(ax.get_title(), ax.get_xlabel()) for ax in drawn] == [
        (m, model) for m in scores for model in "pq"
    ]
    assert [ax.images[0].get_clim() for ax in drawn[:2]] == [(scores["cka"].min(), scores["cka"].max())] * 2
    np.testing.assert_array_equal(drawn[3].images[0].get_array(), scores["gulp"][:, 2:])


def test_rounding_is_not_drawn_as_structure():
    [ax] = panels(ra.Scores.from_matrix([[1 - 1e-9, 1]], "cca").plot())
    assert ax.images[0].get_clim() == pytest.approx((0.9, 1))
    assert not ax.collections


def test_it_draws_on_given_axes():
    scores = ra.pairwise(layers((5, 5)), None, ["cka", "gulp"])
    figure, ax = plt.subplots()
    assert scores.plot("gulp", ax=ax) is figure
    assert panels(figure) == [ax]
    with pytest.raises(ra.InputError, match="one Axes for each of the 2 measures"):
        scores.plot(ax=ax)


def test_labels_stay_text_and_gaps_draw(tmp_path):
    figure = ra.Scores.from_matrix([[np.nan, np.nan]], "cka", [r"$\nosuch$"], ["a", "b"]).plot()
    figure.savefig(tmp_path / "plot.png")
    assert panels(figure)[0].get_yticklabels()[0].get_text() == r"$\nosuch$"

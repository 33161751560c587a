"""RTD and ReSi's sweep on real activations, which the example saves with --activations FOLDER."""

import os

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import repalign as ra
from repalign.compat.resi import ALL_MEASURES

FOLDER = os.environ.get("REPALIGN_ACTIVATIONS")
pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="REPALIGN_ACTIVATIONS names no folder"),
    pytest.mark.filterwarnings("ignore::repalign.ReliabilityWarning"),
]


def model(name):
    return dict(ra.load(f"{FOLDER}/{name}.npz"))


def rtd_by_ripser(x, y):
    from ripser import ripser

    a, b = (d / np.quantile(d, 0.9) for d in (squareform(pdist(z)) for z in (x, y)))
    joint = (np.block([[np.zeros_like(w), w], [w, np.minimum(a, b)]]) for w in (a, b))
    return np.mean([np.diff(ripser(matrix, distance_matrix=True)["dgms"][1]).sum() for matrix in joint])


@pytest.mark.parametrize("side", ["repalign", "ripser"])
def test_rtd_on_one_thread(timed, side):
    bert = model("bert")
    x, y = bert["6"][:500], bert["7"][:500]

    def ours():
        return ra.pairwise([x], [y], "rtd", threads=1)["rtd"].item()

    function, rounds = (ours, 3) if side == "repalign" else (lambda: rtd_by_ripser(x, y), 1)
    assert timed(function, rounds=rounds, topic="RTD, 500 rows, one thread", side=side) == pytest.approx(
        ours(), rel=1e-5
    )


@pytest.mark.parametrize("left_out", [(), ("RTD", "IMDScore")], ids=["24 measures", "without RTD and IMD"])
@pytest.mark.parametrize("size", ["one pair", "13×7"])
def test_resis_measures(timed, size, left_out):
    sweep = [
        entry.measure for name, entry in ALL_MEASURES.items() if name not in ("GeometryScore", *left_out)
    ]
    bert, gpt2 = model("bert"), model("distilgpt2")
    sides, rounds = (([bert["6"]], [gpt2["3"]]), 2) if size == "one pair" else ((bert, gpt2), 1)
    scores = timed(
        lambda: ra.pairwise(*sides, sweep),
        rounds=rounds,
        topic=f"ReSi: {size}",
        side=f"{len(sweep)} measures",
    )
    assert not scores.problems

"""Distances, embeddings and clusters from scores."""

import runpy

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import repalign as ra
from repalign import clustering
from support import ROOT, as_kind, each_measure, layers, near, unwarned

FAMILIES = {
    f"{seed}{place}": own
    for seed in range(3)
    for place, own in enumerate(layers((8,) * 3, 70, seed, drift=0.05))
}


@each_measure()
def test_any_measure_gives_a_metric(m):
    with unwarned():
        scores = ra.pairwise([as_kind(m, own) for own in FAMILIES.values()], None, m)
    found = clustering.distances(scores)
    assert found == near(found.T, 1e-15)
    assert not found.diagonal().any()
    assert found.min() >= 0 < found.max()
    assert (found[:, None] + found[None] - found[:, :, None]).min() > -1e-12 * found.max()
    if m.is_metric:
        assert found == near(scores[m], 1e-7)


def test_similarities_and_squares_become_their_distances():
    scores = ra.pairwise(FAMILIES, None, ["cka", "bures", "procrustes", "gulp", "gulp:squared=true"])
    assert clustering.distances(scores, "cka") == near(np.sqrt(2 - 2 * scores["cka"]), 1e-7)
    assert clustering.distances(scores, "bures") == near(scores["procrustes"], 1e-7)
    assert clustering.distances(scores, "gulp:squared=true") == near(scores["gulp"], 1e-8)


def test_points_in_a_plane_are_found_again():
    gaps = pdist(np.random.default_rng(0).standard_normal((9, 2))[[0, 0, 1, 2, 3, 4, 5]])
    embedding = clustering.embed(ra.Scores.from_matrix(squareform(gaps), "gulp"))
    assert (pdist(embedding.coordinates), embedding.explained) == (near(gaps, 1e-7), near(1, 1e-9))


@pytest.mark.parametrize("m", ["cka", "gulp", "mutual_knn"])
def test_families_group(m, tmp_path):
    ra.pairwise(FAMILIES, None, m).save(tmp_path / "scores.csv")
    (tmp_path / "scores.csv.json").unlink()
    scores = ra.Scores.load(tmp_path / "scores.csv")
    assert clustering.cluster(scores, 3) == {name: int(name[0]) for name in FAMILIES}
    leaves = [text.get_text()[0] for text in clustering.tree(scores).plot().axes[0].get_yticklabels()]
    assert (
        len({*zip(leaves[::3], leaves[1::3], leaves[2::3], strict=True)} & {(own,) * 3 for own in "012"}) == 3
    )
    assert len(clustering.embed(scores).plot({"00": "$a"}).axes[0].texts) == 9


def test_scores_that_are_no_square_or_have_gaps_are_refused():
    xs = list(FAMILIES.values())
    with pytest.raises(ra.InputError, match="against themselves"):
        clustering.embed(ra.pairwise(xs[:3], xs[3:6]))
    with unwarned(), pytest.raises(ra.InputError, match="no score for '0' with '1'"):
        clustering.tree(ra.pairwise([xs[0], 0 * xs[1]]))


PUBLISHED = ROOT.parent / "shared" / "data" / "imagenet_model_distances.npz"


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the distances of Boix-Adsera et al. 2022")
def test_imagenet_models_group_by_family():
    example = runpy.run_path(str(ROOT / "examples" / "imagenet_families.py"))
    grids = example["read"](PUBLISHED)
    assert [example["nearest_in_family"](own) for own in grids.values()] == [(26, 32), (30, 32), (27, 32)]
    groups = clustering.cluster(grids["gulp:lam=1,squared=true"], 4, linkage="ward")
    for family in ("convnext", "efficientnet"):
        assert len({group for name, group in groups.items() if name.startswith(family)}) == 1

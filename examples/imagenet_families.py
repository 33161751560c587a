"""Embed and cluster 37 ImageNet models, from the distances that Boix-Adsera et al. 2022 published.

    python examples/imagenet_families.py DISTANCES.npz [PICTURE]

The file has `names`, and the matrices `gulp_squared_0.01`, `gulp_squared_1` and `one_minus_cka`.
This needs the `plot` extra.
"""

import re
import sys
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np

import repalign as ra


def read(path: str) -> dict[str, ra.Scores]:
    saved = np.load(path)
    matrices = {
        "gulp:lam=0.01,squared=true": saved["gulp_squared_0.01"],
        "gulp:lam=1,squared=true": saved["gulp_squared_1"],
        "cka": 1 - saved["one_minus_cka"],
    }
    return {key: ra.Scores.from_matrix(matrix, key, saved["names"]) for key, matrix in matrices.items()}


def family(name: str) -> str:
    return "resnet" if re.search("resnet|resnext", name) else re.split(r"[_\d]", name)[0]


def nearest_in_family(scores: ra.Scores) -> tuple[int, int]:
    """Of the models that have a relative, how many are nearest to one; and how many there are."""
    sizes = Counter(map(family, scores.rows))
    kin = [
        family(name) == family(str(match))
        for name, match in scores.best_match().items()
        if sizes[family(name)] > 1
    ]
    return sum(kin), len(kin)


def main(path: str, picture: str = "imagenet_families.png") -> None:
    grids = read(path)
    for key, scores in grids.items():
        print(
            "{}: the nearest model is of the same family for {} of {}".format(key, *nearest_in_family(scores))
        )
    scores = grids["gulp:lam=1,squared=true"]
    families = {name: family(name) for name in scores.rows}
    figure, axes = plt.subplots(1, 2, figsize=(12, 6), layout="constrained", width_ratios=[3, 2])
    ra.clustering.embed(scores).plot(families, ax=axes[0])
    ra.clustering.tree(scores, linkage="ward").plot(families, ax=axes[1])
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

"""GULP between networks shrinks as they train, and predicts how their probes disagree (Boix-Adsera et al.
2022).

The networks are multilayer perceptrons on Fashion-MNIST. This needs the `torch` and `plot` extras.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

import repalign as ra
from common import epochs_of_training, fashion_mnist, options, timed, trained

RIDGES = [1e-4, 1e-2, 1.0]
EPOCHS = 8


def perceptron(width: int, depth: int, seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    hidden = [nn.Sequential(nn.Linear(width if place else 784, width), nn.ReLU()) for place in range(depth)]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, 10))


def draw_training(ax: Axes, data: tuple[Tensor, Tensor], test: Tensor) -> None:
    runs = []
    for model in (perceptron(128, 3, seed) for seed in range(4)):
        runs.append(
            [model[:-1](test).detach()]
            + [model[:-1](test).detach() for _ in epochs_of_training(model, *data, EPOCHS)]
        )
    measures = [ra.measure("gulp", lam=lam) for lam in RIDGES]
    grids = [ra.pairwise(list(epoch), None, measures) for epoch in zip(*runs, strict=True)]
    for lam, measure in zip(RIDGES, measures, strict=True):
        means = np.array([grid[measure][np.triu_indices(4, 1)].mean() for grid in grids])
        print(f"GULP at {lam:g} by epoch: {means.round(2)}")
        ax.plot(means / means[0], "o-", label=f"λ = {lam:g}")
    ax.set(xlabel="epoch", ylabel="GULP between seeds, as a share of the first")
    ax.legend()


def main() -> None:
    given = options(__doc__, "gulp.png", images=True)
    data, test = fashion_mnist(given.images, "train", 20_000), fashion_mnist(given.images, "t10k", 5000)[0]
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
    with timed("Training"):
        draw_training(axes[0], data, test)
        shapes = product([32, 64, 128, 256], [1, 2, 4])
        zoo = [
            trained(perceptron(*shape, seed), *data, 3)[:-1](test).detach()
            for seed, shape in enumerate(shapes)
        ]
    scores = ra.pairwise(zoo, None, ["gulp", "cka", "procrustes", "cca"])
    outcome, pairs = ra.probes.disagreement(zoo), np.triu_indices(len(zoo), 1)
    correlations = ra.probes.rank_correlations(scores, outcome)
    print(
        "Spearman with the probes' disagreement:", {key: round(own, 2) for key, own in correlations.items()}
    )
    for ax, key in zip(axes[1:], ["gulp", "cka"], strict=True):
        ax.scatter(scores[key][pairs], np.asarray(outcome)[pairs], s=12)
        ax.set(
            xlabel=key, ylabel="held-out disagreement of probes", title=f"Spearman {correlations[key]:.2f}"
        )
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()

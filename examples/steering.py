"""Steer a network's map of CKA between layers to near 0 and to near 1 (Davari et al. 2022).

This needs scikit-learn for its digits, and the `torch` and `plot` extras.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader

from common import labelled, options, trained
from repalign.torch import steer


def main() -> None:
    given = options(__doc__, "steering.png")
    torch.manual_seed(0)
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    train, validation = torch.randperm(len(digits)).split(1280)
    pixels = pixels.float() / 16
    blocks = [nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU()) for _ in range(4)]
    model = trained(nn.Sequential(*blocks, nn.Linear(64, 10)), pixels[train], digits[train], 30)
    # Shuffled afresh in each pass, or the network would learn to steer these very batches.
    batches = DataLoader(pixels[train], 256, shuffle=True), labelled(pixels[validation], digits[validation])
    low, high = (
        steer(model, target, *batches, layers="[0-3]", steps=2000, learning_rate=3e-3) for target in (0, 1)
    )

    figure, axes = plt.subplots(1, 3, figsize=(9.5, 3.2), layout="constrained")
    shown = {
        "Trained": (low.map_before, low.accuracy_before),
        "To 0": (low.map, low.accuracy),
        "To 1": (high.map, high.accuracy),
    }
    for ax, (title, (scores, accuracy)) in zip(axes, shown.items(), strict=True):
        matrix = np.asarray(scores)
        text = f"{title}: mean {matrix[np.triu_indices(4, 1)].mean():.2f}, accuracy {accuracy:.1%}"
        print(text)
        image = ax.imshow(matrix, vmin=0, vmax=1)
        ax.set_title(text, fontsize=10)
        ax.set(xticks=range(4), yticks=range(4), xlabel="layer")
    figure.colorbar(image, ax=axes, label="debiased CKA")
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()

"""Two ways in which CKA and linear probes part, on Fashion-MNIST (Davari et al. 2022).

CKA collapses when one class is shifted, although the network's head cannot tell. And the early layers of
trained, memorising and untrained networks are alike by CKA. This needs the `torch` and `plot` extras.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from torch import Tensor, nn

import repalign as ra
from common import fashion_mnist, labelled, options, small_cnn, timed, trained
from repalign.torch import evaluate, extract

BLOCKS = ["0", "1", "2", "3"]


def probe_accuracy(rows: NDArray[np.floating], classes: Tensor) -> float:
    """Of a ridge regression on one-hot classes, fitted on the first half of the rows."""
    half = len(rows) // 2
    probe = ra.stitching.fit(
        rows[:half], np.eye(10)[classes[:half]], ridge=1e-3 * float(rows.var(axis=0).mean())
    )
    return float(np.mean(probe(rows[half:]).argmax(axis=1) == classes[half:].numpy()))


def draw_collapse(ax: Axes, model: nn.Sequential, images: Tensor, classes: Tensor) -> None:
    rows, head = extract(model, images.split(500), "3")["3"], model[4][1]
    direction, moved = ra.reliability.null_space_direction(head.weight), classes.numpy() == 0
    lengths, unit = np.geomspace(0.1, 300, 9), float(np.sqrt(rows.var(axis=0).sum()))
    cka = ra.reliability.translation_curve(rows, moved, direction, lengths * unit)
    shifted = (
        torch.tensor(ra.reliability.translate(rows, moved, direction, unit * own)).float() for own in lengths
    )
    accuracy = [evaluate(head, [(own, classes)]).accuracy for own in shifted]
    print(
        f"CKA goes from {cka[0]:.2f} to {cka[-1]:.2f}, accuracy from {accuracy[0]:.3f} to {accuracy[-1]:.3f}"
    )
    ax.semilogx(lengths, cka, "o-", label="CKA with the original")
    ax.semilogx(lengths, accuracy, "s-", label="accuracy of the linear head")
    ax.set(xlabel="shift of one class, in row lengths", ylim=(0, 1.05))


def main() -> None:
    given = options(__doc__, "cka_and_probes.png", images=True)
    images, classes = fashion_mnist(given.images, "train", 20_000)
    with timed("Training"):
        models = {
            "trained": trained(small_cnn(0), images, classes, 3),
            "retrained": trained(small_cnn(1), images, classes, 3),
        }
        noise = torch.randint(10, (2000,))
        models["memorising"] = trained(small_cnn(2), images[:2000], noise, 30)
        models["untrained"] = small_cnn(3).eval()
    fitted = evaluate(models["memorising"], labelled(images[:2000], noise)).accuracy
    print(f"The memorising network fits {fitted:.0%} of its noise")

    images, classes = fashion_mnist(given.images, "t10k", 4000)
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
    draw_collapse(axes[0], models["trained"], images, classes)
    first = extract(models["trained"], images.split(500), BLOCKS)
    for place, (name, model) in enumerate(models.items()):
        layers, pooled = (extract(model, images.split(500), BLOCKS, pool) for pool in ("flatten", "grid"))
        cka, probes = (
            [ra.cka(first[own], layers[own]) for own in BLOCKS],
            [probe_accuracy(own, classes) for own in pooled.values()],
        )
        print(f"{name:11} CKA {np.round(cka, 2)}, probes {np.round(probes, 2)}")
        if place:
            axes[1].plot(BLOCKS, cka, f"C{place}o-", label=name)
        axes[2].plot(BLOCKS, probes, f"C{place}o-", label=name)
    axes[1].set(xlabel="block", ylabel="CKA with the trained network", ylim=(0, 1.05))
    axes[2].set(xlabel="block", ylabel="accuracy of a probe on a 2×2 grid")
    for ax in axes:
        ax.legend()
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()

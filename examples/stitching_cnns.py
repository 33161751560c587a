"""Train two small convolutional networks from different seeds on Fashion-MNIST, and stitch them everywhere.

This needs the `torch` and `plot` extras.
"""

import matplotlib.pyplot as plt

from common import fashion_mnist, labelled, options, small_cnn, timed, trained
from repalign.torch import compare_by_stitching


def main() -> None:
    given = options(__doc__, "stitching_cnns.png", images=True)
    images, classes = fashion_mnist(given.images, "train", 30_000)
    with timed("Training"):
        a, b = (trained(small_cnn(seed), images, classes, epochs=3) for seed in (0, 1))
    fitting, test = (
        labelled(images[:4000], classes[:4000], 50),
        labelled(*fashion_mnist(given.images, "t10k", 2000)),
    )
    with timed("Stitching"):
        report = compare_by_stitching(a, b, fitting, test, layers=["0", "1", "2", "3"], epochs=2)
    print(report)

    grids = {"a → b": report.a_to_b, "b → a": report.b_to_a, "random → b": report.random_to_b}
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    figure.suptitle(
        f"Accuracy when stitched; alone, a has {report.a.accuracy:.1%} and b {report.b.accuracy:.1%}"
    )
    for ax, (title, grid) in zip(axes, grids.items(), strict=True):
        ax.imshow(grid["accuracy"], vmin=0.1, vmax=0.9)
        for i, row in enumerate(grid["accuracy"]):
            for j, accuracy in enumerate(row):
                colour = "black" if accuracy > 0.55 else "white"
                ax.text(j, i, f"{100 * accuracy:.0f}", ha="center", va="center", color=colour)
        ax.set(
            title=title,
            ylabel="block of the front",
            xlabel="block of the back",
            xticks=range(4),
            yticks=range(4),
        )
    figure.savefig(given.picture, dpi=100)


if __name__ == "__main__":
    main()

"""Shifting one of two separable cubes of points takes CKA down to a plateau (Davari et al. 2022).

This needs the `plot` extra.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import repalign as ra

POINTS, WIDTH, APART = 10_000, 1000, 1.1


def main(picture: str = "two_cubes.png") -> None:
    random, moved = np.random.default_rng(0), np.arange(2 * POINTS) >= POINTS
    x = random.random((2 * POINTS, WIDTH), np.float32)
    x[moved, 0] += APART
    direction, distances, checked = (
        random.standard_normal(WIDTH),
        np.geomspace(0.1, 1000, 80),
        [1, 3, 10, 100],
    )
    limit = ra.reliability.translation_limit(x, moved)
    print(f"The plateau is at {limit:.3f}")

    figure, ax = plt.subplots(figsize=(5, 3.4), layout="constrained")
    ax.semilogx(
        distances, ra.reliability.translation_curve(x, moved, direction, distances), label="closed form"
    )
    ax.plot(
        checked,
        [ra.cka(x, ra.reliability.translate(x, moved, direction, c)) for c in checked],
        "o",
        label="computed",
    )
    ax.axhline(limit, color="grey", linestyle=":", label=f"limit, {limit:.3f}")
    ax.set(xlabel="distance that one cube moves", ylabel="CKA with the original", ylim=(0, 1.05))
    ax.legend()
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])

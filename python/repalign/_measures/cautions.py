"""Recognising scores that are correct but say little."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from repalign._errors import first_few
from repalign._measures.definition import Caution
from repalign._measures.products.inner import Inner
from repalign._representation.columns import ColumnStatistics, Vector


class Ranks(Protocol):
    @property
    def width(self) -> Vector: ...
    @property
    def rows(self) -> Vector: ...


def high_cka_by_chance(remedy: str) -> Callable[[Inner], Caution]:
    def caution(inner: Inner) -> Caution:
        chance = (inner.trace / np.sqrt(inner.own)).prod(axis=0) / (inner.rows - 1)
        return Caution(
            chance > 0.5,
            lambda pair: (
                f"with so few rows for so many dimensions, unrelated inputs would have a CKA of "
                f"{chance[pair]:.2f} by chance; use {remedy}, or more rows"
            ),
        )

    return caution


def forced_correlations(ranks: Ranks, *, centred: bool = True) -> Caution:
    """Subspaces of ranks p and q in a space of m dimensions share at least p + q − m of them."""
    forced, count = ranks.width.sum(axis=0) - (ranks.rows - centred), ranks.width.min(axis=0)
    return Caution(
        2 * forced >= count,
        lambda pair: (
            f"with ranks {ranks.width[0, pair]:.0f} and {ranks.width[1, pair]:.0f} on only "
            f"{ranks.rows[pair]:.0f} rows, {forced[pair]:.0f} of the {count[pair]:.0f} canonical "
            "correlations are 1 for any data; use more rows, fewer components (svcca) or a ridge (gulp)"
        ),
    )


def overfitted_regression(ranks: Ranks) -> Caution:
    chance = ranks.width[0] / (ranks.rows - 1)
    return Caution(
        chance > 0.5,
        lambda pair: (
            f"{ranks.width[0, pair]:.0f} predictors on only {ranks.rows[pair]:.0f} rows would explain "
            f"{chance[pair]:.0%} of an unrelated target by chance; use more rows"
        ),
    )


def rows_left_out(count: Vector) -> Caution:
    return Caution(
        count > 0, lambda pair: f"rows of all zeros have no direction and were left out: {count[pair]:.0f}"
    )


def dominant_units(inputs: Sequence[tuple[str, ColumnStatistics]]) -> Iterator[str]:
    found = []
    for name, columns in inputs:
        unit = int(columns.variance_shares.argmax())
        share = columns.variance_shares[unit]
        # Of one or two units, one always holds half, so they need a higher bar.
        if share > 0.5 and share > 1.5 / columns.live.sum():
            found.append(f"{name} (unit {unit}, {share:.0%})")
    if found:
        yield (
            f"one unit holds over half of the variance of {first_few(found)}, so the scores mostly describe "
            'that unit; preprocess="standardize" (--preprocess standardize) gives all units the same weight'
        )

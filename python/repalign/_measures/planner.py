"""Scoring a grid under several measures, with each view and product computed once. One pair is a 1×1 grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from repalign._errors import InputError, UndefinedError
from repalign._measures.cautions import dominant_units
from repalign._measures.checks import check_inputs
from repalign._measures.definition import Definition
from repalign._measures.job import Job
from repalign._representation.collection import Entry
from repalign._representation.columns import Mask, Statistics, Vector, require_variation
from repalign._representation.inputs import Input, UnusableError
from repalign._runtime import Context, ProgressBar

_MOST_TWO_VALUED = 0.1


@dataclass
class Outcome:
    """One measure's grid."""

    values: Vector
    failures: dict[tuple[int, int], InputError | UndefinedError] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)


class Planner:
    def __init__(self, rows: Sequence[Entry], columns: Sequence[Entry] | None, context: Context) -> None:
        """Without `columns`, the rows are compared with themselves."""
        self._entries = [*rows, *(columns or [])]
        self._inputs = [entry.input for entry in self._entries]
        self._is_square = columns is None
        self._shape = (len(rows), len(columns or rows))
        self._first_column = 0 if columns is None else len(rows)
        left, right = np.divmod(np.arange(self._shape[0] * self._shape[1]), self._shape[1])
        self._all = Job(self._inputs, left, right + self._first_column, context, both_orders=self._is_square)
        self._unit_sensitive: set[int] = set()

    def run(
        self, definitions: Mapping[str, Definition[Any]], bar: ProgressBar, *, skip_constants: bool
    ) -> dict[str, Outcome]:
        for key, definition in definitions.items():
            check_inputs(self._entries, key, definition, self._all.context)
        if len(definitions) > 1:
            self._all = self._all.among(definition.needs for definition in definitions.values())
        outcomes = {}
        for key, definition in definitions.items():
            bar.subject = key
            # A classifier that always predicts the same still agrees or disagrees with another.
            keeps_constants = definition.defined_for_constants and (
                not skip_constants or definition.input_kind == "logits"
            )
            # Formulas may divide by zero or overflow. Whatever is not finite is reported as a failure.
            with np.errstate(all="ignore"):
                outcomes[key] = self._score(key, definition, not keeps_constants)
        return outcomes

    def cautions(self, outcomes: Mapping[str, Outcome]) -> list[str]:
        entries = [self._entries[position] for position in sorted(self._unit_sensitive)]
        statistics = Statistics().of([entry.input for entry in entries], self._all.context)
        dominated = dominant_units(
            [(entry.name, columns) for entry, columns in zip(entries, statistics, strict=True)]
        )
        return [*dominated, *(caution for outcome in outcomes.values() for caution in outcome.cautions)]

    def _score(self, key: str, definition: Definition[Any], needs_variation: bool) -> Outcome:
        """An input that proves unusable loses its cells, and the rest start over from their kept views."""
        job, failures = self._all, {}
        while True:
            try:
                outcome = self._score_usable(key, definition, job, needs_variation)
            except UnusableError as failure:
                culprit = next(i for i in self._used(job) if self._inputs[i] == failure.culprit)
                error = failure.about(self._entries[culprit].name)
                lost = (job.left == culprit) | (job.right == culprit)
                failures.update(dict.fromkeys(self._cells(job.only(lost)), error))
                job = job.only(~lost)
            else:
                outcome.failures = dict(sorted((failures | outcome.failures).items()))
                return outcome

    def _score_usable(
        self, key: str, definition: Definition[Any], job: Job, needs_variation: bool
    ) -> Outcome:
        used = self._used(job)
        if needs_variation:
            require_variation(
                [self._inputs[i] for i in used], job.context, "is constant: every row is the same"
            )
        is_mirrored = self._is_square and definition.symmetric
        outcome, flagged = Outcome(np.full(self._shape, np.nan)), []
        for part in self._by_precision(job.only(job.left <= job.right) if is_mirrored else job, used):
            evidence = part.get(definition.needs)
            scores = _within_range(definition.score(evidence), definition.range)
            outcome.values[part.left, part.right - self._first_column] = scores
            if is_mirrored:
                outcome.values[part.right, part.left] = scores
            if definition.caution is not None and (caution := definition.caution(evidence)).pairs.any():
                flagged += [
                    (part, pair, caution)
                    for pair in np.flatnonzero(caution.pairs & np.isfinite(scores)).tolist()
                ]
        if flagged:
            part, pair, caution = flagged[0]
            others = f" and {len(flagged) - 1} more pairs" if len(flagged) > 1 else ""
            outcome.cautions.append(f"{key} of {self._name(part, pair)}{others}: {caution.reason(pair)}")

        if not np.isfinite(outcome.values).all():
            self._explain_blanks(key, definition, job, outcome)
        if definition.weighs_units_by_variance:
            self._unit_sensitive.update(used)
        return outcome

    def _explain_blanks(self, key: str, definition: Definition[Any], job: Job, outcome: Outcome) -> None:
        blank = job.only(~np.isfinite(outcome.values[job.left, job.right - self._first_column]))
        for pair, cell in enumerate(self._cells(blank)):
            outcome.values[cell] = np.nan
            message = f"{key} has no value for {self._name(blank, pair)}: {definition.undefined}"
            outcome.failures[cell] = UndefinedError(message)

    def _by_precision(self, job: Job, used: list[int]) -> Iterator[Job]:
        precise = _needs_double([self._inputs[i] for i in used], job.context)
        if not any(precise):
            yield from [job] if used else []
            return
        needing = np.compress(precise, used)
        double: Mask = np.isin(job.left, needing) | np.isin(job.right, needing)
        if not double.all():
            yield job.only(~double)
        yield replace(job.only(double), context=replace(job.context, double=True))

    def _used(self, job: Job) -> list[int]:
        return sorted({*job.left.tolist(), *job.right.tolist()})

    def _cells(self, job: Job) -> list[tuple[int, int]]:
        return list(zip(job.left.tolist(), (job.right - self._first_column).tolist(), strict=True))

    def _name(self, job: Job, pair: int) -> str:
        return f"{self._entries[job.left[pair]].name} with {self._entries[job.right[pair]].name}"


def _needs_double(inputs: Sequence[Input], context: Context) -> list[bool]:
    """Float32 sums are accurate because their rounding errors cancel. With binary or one-hot units the same
    terms repeat, and so do their errors."""
    return [
        item.data.array.itemsize > (2 if item.data.array.dtype.kind in "iu" else 4)
        or columns.two_valued_share > _MOST_TWO_VALUED
        for item, columns in zip(inputs, Statistics().of(inputs, context), strict=True)
    ]


def _within_range(scores: Vector, bounds: tuple[float, float]) -> Vector:
    """Takes back what rounding pushed over a bound, and no more."""
    clipped = np.minimum(np.maximum(scores, bounds[0]), bounds[1])
    return np.where(np.abs(clipped - scores) < 1e-5, clipped, scores)

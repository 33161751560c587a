"""What can be refused from shapes and labels alone, before any work."""

from collections.abc import Sequence
from typing import Any

from repalign._errors import InputError, require
from repalign._measures.definition import Definition
from repalign._representation.collection import Entry


def check_inputs(entries: Sequence[Entry], key: str, definition: Definition[Any]) -> None:
    if definition.paired:
        for entry in entries[1:]:
            _check_same_rows(entries[0], entry)
        _check_same_index(entries)
    for entry in entries:
        rows, columns = entry.input.shape
        require(
            rows >= definition.min_rows,
            f"{key} needs at least {definition.min_rows} rows{definition.min_rows_because}, "
            f"but {entry.name} has {rows}",
        )
        if definition.input_kind == "gram":
            require(
                rows == columns,
                f"{key} needs square Gram matrices, but {entry.name} has shape {(rows, columns)}",
            )
            require(
                not entry.input.steps, f"{key} takes Gram matrices, to which preprocessing does not apply"
            )


def _check_same_rows(a: Entry, b: Entry) -> None:
    (a_rows, a_columns), (b_rows, b_columns) = a.input.shape, b.input.shape
    if a_rows == b_rows:
        return
    suspects = [entry.name for entry, fits in [(a, a_columns == b_rows), (b, b_columns == a_rows)] if fits]
    hint = f"; {' or '.join(suspects)} looks transposed" if suspects else ""
    raise InputError(
        f"{a.name} has shape {a.input.shape} and {b.name} has shape {b.input.shape}, "
        f"but they need the same samples as rows{hint}"
    )


def _check_same_index(entries: Sequence[Entry]) -> None:
    indexed = [(entry.name, entry.input.data.index) for entry in entries]
    indexed += [("the covariates", step.index) for entry in entries for step in entry.input.steps]
    labelled = [(name, index) for name, index in indexed if index is not None]
    for name, index in labelled[1:]:
        first_name, first = labelled[0]
        if not index.equals(first):
            how = "the same index in another order" if set(index) == set(first) else "different indexes"
            raise InputError(
                f"{first_name} and {name} have {how}: align them with .loc[other.index], "
                "or pass .to_numpy() to pair the rows by position"
            )

"""Scores as a tidy table, which may have been through a spreadsheet since we wrote it."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from repalign._errors import InputError, require
from repalign._io.files import check_writable, reading, replacing
from repalign._io.record import TIDY_COLUMNS, Heading, Record
from repalign._measures.measure_type import Measure
from repalign._measures.registry import measure

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", " ")
_NO_VALUE = {"", "na", "n/a", "#n/a"}


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_as_text(own) if isinstance(own, str) else own for own in row] for row in rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    check_writable(path, [".csv"])
    with replacing(path) as draft:
        write_csv(draft, header, rows)


def read_csv(path: Path, known: Mapping[str, Measure]) -> Record:
    """`known` are measures that the catalogue may lack."""
    measures: dict[str, Measure] = {}
    cells: dict[tuple[str, str, str], float] = {}
    with reading(path, csv.Error):
        for line, (text, row, column), value in _cells(path):
            if text not in measures:
                measures[text] = known.get(text) or _find_measure(text, f"{path}, line {line}")
            cell = (str(measures[text]), row, column)
            require(
                cell not in cells,
                f"{path}, line {line}: a second {text} for row {row!r} and column {column!r}",
            )
            cells[cell] = value
    require(bool(cells), f"{path} has a header but no scores")
    keys, rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*cells, strict=True))
    matrices = {
        key: np.array([[cells.get((key, r, c), np.nan) for c in columns] for r in rows]) for key in keys
    }
    by_key = {str(chosen): chosen for chosen in measures.values()}
    # Two models can have the same layer names, so equal labels do not make the sides the same inputs.
    record = Record([*map(Heading, rows)], [*map(Heading, columns)], False, by_key, matrices, [], [], None)
    return record.with_gaps_listed(f"{path.name} has no number here")


def _as_text(label: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a label as a formula, and keeps its spaces."""
    return f"'{label}" if label.lstrip("'").startswith(_FORMULA_STARTS) else label


def _from_text(field: str) -> str:
    return field.removeprefix("'") if field.lstrip("'").startswith(_FORMULA_STARTS) else field


def _find_measure(text: str, place: str) -> Measure:
    try:
        return measure(text)
    except InputError as error:
        raise InputError(
            f"{place}: {error} (a custom measure needs the .csv.json file saved with it)"
        ) from None


def _cells(path: Path) -> Iterator[tuple[int, list[str], float]]:
    text = path.read_bytes().decode("utf-8-sig")
    # The separator is whichever one gives our header. Anything above that is a title.
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        names = ([field.strip().lower() for field in fields] for fields in reader)
        if header := next((found for found in names if set(TIDY_COLUMNS) <= set(found)), None):
            break
    else:
        raise InputError(f"{path} has no header with the columns {', '.join(TIDY_COLUMNS)}")
    places = [header.index(name) for name in TIDY_COLUMNS]
    for fields in reader:
        if any(field.strip() for field in fields):
            place = f"{path}, line {reader.line_num}"
            fits = len(fields) > max(places) and not any(fields[len(header) :])
            require(fits, f"{place}: {len(fields)} fields under a header of {len(header)}")
            *labels, value = (fields[at] for at in places)
            yield reader.line_num, [_from_text(label) for label in labels], _number(value, separator, place)


def _number(field: str, separator: str, place: str) -> float:
    if field.strip().lower() in _NO_VALUE:
        return math.nan
    try:
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        return float(field.replace(",", ".") if separator == ";" else field)
    except ValueError:
        raise InputError(f"{place}: {field!r} is not a plain number") from None

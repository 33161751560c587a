"""A value for each sample, such as its class: from an array, or from text with one on each line."""

import csv
from pathlib import Path

import numpy as np

from repalign._errors import InputError, require
from repalign._io.activations import load
from repalign._io.delimited import LABEL_HEADERS, TABLE_SUFFIXES, find_columns
from repalign._io.files import read_text, reading
from repalign._io.readers import READERS
from repalign._representation.columns import Vector


def read_labels(path: Path, count: int) -> list[str]:
    """Labels that differ only in case or in the spaces around them are the same."""
    return [value.casefold() for value in _read_column(path, count)]


def read_numbers(path: Path, count: int) -> Vector:
    try:
        return np.array(_read_column(path, count), np.float64)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} must hold plain numbers: {error}") from None


def _read_column(path: Path, count: int) -> list[str]:
    if path.suffix.lower() in READERS.keys() - TABLE_SUFFIXES:
        arrays = list(load(path, only="*").values())
        shapes = [array.shape for array in arrays]
        require(
            shapes in ([(count,)], [(count, 1)], [(1, count)]),
            f"{path} must hold one array of {count} values, not {shapes}",
        )
        values = [str(value) for value in arrays[0].ravel().tolist()]
        require("nan" not in values, f"{path} has no value in row {[*values, 'nan'].index('nan')}")
        return values
    if (headed := find_columns(path, [LABEL_HEADERS])) is not None:
        require(
            len(headed) == count,
            f"{path} has {len(headed)} labels under its header, but there are {count} samples",
        )
        for own in headed:
            require(bool(own.fields[0].strip()), f"{own.place} has no label")
        return [own.fields[0].strip() for own in headed]
    lines = [line.strip() for line in read_text(path).splitlines()]
    with reading(path, csv.Error):
        rows = [
            [field.strip() for field in row] for row in csv.reader(filter(None, lines), skipinitialspace=True)
        ]
    # With exactly one line too many, the first is a header.
    require(
        len(rows) - count in (0, 1),
        f"{path} has {len(rows)} lines that are not blank, but there are {count} samples",
    )
    has_header = len(rows) > count
    require(
        not has_header or (rows[0] not in rows[1:] and not _is_number(rows[0][0])),
        f"{path} has {len(rows)} values, but there are {count} samples",
    )
    for row in rows[has_header:]:
        is_single = len(row) == 1 and not {"\t", ";"} & set(row[0])
        require(
            is_single,
            f"{path} has several fields in the line {','.join(row)!r}: "
            "save that one column alone, or head it label",
        )
    return [row[0] for row in rows[has_header:]]


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()

"""Tables with a row for each sample: CSV and TSV through the csv module, and Parquet through pyarrow."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repalign._errors import InputError, first_few, require, require_extra, warn
from repalign._io.delimited import LONGEST_TITLE, Line, read_lines
from repalign._io.files import read_text, reading
from repalign._io.readers.member import Member, NoNumbersError, require_room
from repalign._io.readers.roles import names_an_index, names_labels, without_counters
from repalign._io.record import TIDY_COLUMNS

# The first wins a tie, as "1,5;2,5" is. np.savetxt writes spaces, whatever the file is called.
_SEPARATORS = "\t;, "
_OPENING = LONGEST_TITLE + 3


def list_delimited(path: Path) -> list[Member]:
    return [Member(path.stem, cache(partial(_read_delimited, path)))]


def _read_delimited(path: Path) -> NDArray[Any]:
    require_room(8 * path.stat().st_size, path)
    text = read_text(path)
    typical = max(
        (_typical(text, separator, path) for separator in _SEPARATORS), key=lambda own: len(_numbers(own))
    )
    places, width = list(_numbers(typical)), len(typical.fields)
    if not places:
        raise NoNumbersError(f"{path} holds no plain numbers")
    lines = read_lines(text, typical.separator, path)
    header, first = _header(lines, typical, path)
    if header is not None and [name.lower() for name in header] == list(TIDY_COLUMNS):
        raise NoNumbersError(f"{path} holds scores, not activations")
    names = [f"column {header[at]!r}" if header else f"column {at + 1}" for at in range(width)]
    indexes = [at for at in range(width) if header and names_an_index(header[at])]
    places = [at for at in places if at not in indexes and not (header and names_labels(header[at]))]
    skipped = [at for at in range(width) if at not in {*places, *indexes}]
    values = np.array([_row(line, places, skipped, header, width) for line in chain([first], lines)])
    _announce(path, [names[at] for at in skipped if typical.fields[at].strip()])
    return without_counters(values, [names[at] for at in places], path)


def _typical(text: str, separator: str, path: Path) -> Line:
    """The last of the opening lines that have the most numbers."""
    lines = [Line("", [], separator)]
    # Quotes make no sense under the wrong separator.
    with suppress(InputError):
        lines += islice(read_lines(text, separator, path), _OPENING)
    return max(lines[::-1], key=lambda line: len(_numbers(line)))


def _numbers(line: Line) -> dict[int, float]:
    found = {}
    for place in range(len(line.fields)):
        with suppress(InputError):
            found[place] = line.number(place)
    return found


def _header(lines: Iterator[Line], typical: Line, path: Path) -> tuple[list[str] | None, Line]:
    """The columns' names, if they have any, and the first line of data. Titles come before both."""
    width, header, wanted = len(typical.fields), None, _numbers(typical)
    for line in islice(lines, _OPENING):
        numbers, fields = _numbers(line), [field.strip() for field in line.fields]
        values = list(numbers.values())
        # pandas names columns 0, 1, 2, …
        counts = len(values) > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all()
        counts = counts and header is None and all(fields[at].isdigit() for at in numbers)
        if counts and numbers.keys() >= wanted.keys():
            require(
                not all(typical.fields[at].strip().lstrip("-").isdigit() for at in wanted),
                f"{line.place} could be a header or a row of whole numbers: give the columns names",
            )
        elif not counts and 2 * len(numbers.keys() & wanted.keys()) >= len(wanted):
            return header, line
        if len(fields) - width in (-1, 0) and (width == 1 or sum(map(bool, fields)) > (width > 2)):
            # R leaves out the name of the column of row names.
            header = [""] * (width - len(fields)) + fields if len(fields) > 1 or width == 1 else header
    raise InputError(f"{path} has a header but no rows under it")


def _row(
    line: Line, places: list[int], skipped: list[int], header: list[str] | None, width: int
) -> NDArray[Any]:
    require(
        len(line.fields) == width,
        f"{line.place} has {len(line.fields)} fields, but the other rows have {width}",
    )
    for at in skipped:
        is_gap = (
            line.fields[at].strip() and not (header and names_labels(header[at])) and _is_fraction(line, at)
        )
        require(not is_gap, f"{line.place}: column {at + 1} has a number here, but none in an earlier row")
    return np.array([line.number(at) for at in places])


def _is_fraction(line: Line, place: int) -> bool:
    with suppress(InputError):
        return line.number(place) % 1 > 0
    return False


def _announce(path: Path, skipped: list[str]) -> None:
    if skipped:
        warn(f"{path}: skipped {first_few(skipped)}, as text or labels")


def list_parquet(path: Path) -> list[Member]:
    """Each column of lists is an array. Without any, the columns of numbers together are one."""
    require_extra("pyarrow", "parquet", f"reading {path}")
    import pyarrow
    from pyarrow import parquet, types

    with reading(path, pyarrow.ArrowException), parquet.ParquetFile(path) as file:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        require_room(
            sum(24 * own.column(at).num_values for own in groups for at in range(own.num_columns)), path
        )
        table = file.read()
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns = {
        name: table[name] for name in table.column_names if name not in indexes and not names_an_index(name)
    }
    lists = {
        name: own
        for name, own in columns.items()
        if hasattr(getattr(own.type, "storage_type", own.type), "value_field")
    }
    if lists:
        _announce(path, [f"column {name!r}" for name in columns if name not in lists])
        return [Member.at((name,), path, _nested(own.combine_chunks())) for name, own in lists.items()]
    units = [
        name
        for name, own in columns.items()
        if (types.is_floating(own.type) or types.is_integer(own.type)) and not names_labels(name)
    ]
    _announce(path, [f"column {name!r}" for name in columns if name not in units])
    values = np.array([columns[name].to_numpy() for name in units]).reshape(len(units), table.num_rows).T
    return [
        Member(
            path.stem, cache(partial(without_counters, values, [f"column {name!r}" for name in units], path))
        )
    ]


def _nested(column: Any) -> NDArray[Any] | str:
    column, shape = getattr(column, "storage", column), [len(column)]
    while hasattr(column.type, "value_field"):
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1 or None in lengths:
            return "lists of unequal lengths, or rows without one"
        column, shape = column.flatten(), [*shape, *lengths]
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(shape)

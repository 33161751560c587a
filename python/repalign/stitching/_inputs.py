"""Arguments as checked matrices."""

from typing import Any

from numpy.typing import NDArray

from repalign._errors import require
from repalign._measures.checks import check_paired
from repalign._representation.collection import Entry
from repalign._representation.columns import Statistics
from repalign._representation.handle import as_input
from repalign._representation.inputs import UnusableError
from repalign._runtime import ProgressBar, make_context


def paired_matrices(**named: object) -> list[NDArray[Any]]:
    """In their own types, checked to be finite and to have the same rows."""
    entries = [Entry(as_input(value, name), name, name) for name, value in named.items()]
    check_paired(entries)
    context = make_context(None, None, ProgressBar(False))
    for entry in entries:
        require(
            not entry.input.steps, f"{entry.name} has preprocessing, but a stitch maps the arrays as they are"
        )
        try:
            Statistics().of([entry.input], context)
        except UnusableError as failure:
            raise failure.about(entry.name) from None
    return [entry.input.data.matrix(context) for entry in entries]

"""The public handle on an input."""

from typing import TypeAlias

from numpy.typing import ArrayLike

from repalign._representation.arrays import as_real_array, flattened, row_index
from repalign._representation.inputs import Data, Input, Step
from repalign._representation.steps import Preprocess, as_steps


class Representation:
    """An array and its preprocessing, which keeps what measures prepare from it between calls.

    It is accepted wherever an array is. It holds the array itself, not a copy, and assumes that the array no
    longer changes. Its views, such as a basis as large as the array, live as long as it does.

    Args:
        x: A row for each sample. Further axes are flattened into features.
        preprocess: A step or a list of steps, applied in order.

    >>> import repalign as ra
    >>> x = ra.Representation([[0, 0], [1, 0], [0, 2], [3, 1]], preprocess="standardize")
    >>> x
    Representation(shape=(4, 2), preprocess=['standardize'])
    """

    __module__ = "repalign"

    def __init__(self, x: "RepresentationLike", preprocess: Preprocess = None) -> None:
        self._input: Input = as_input(x, "x", as_steps(preprocess))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of features."""
        return self._input.shape

    @property
    def preprocess(self) -> list[str]:
        """The steps, as results record them."""
        return [str(step) for step in self._input.steps]

    def __repr__(self) -> str:
        return f"Representation(shape={self.shape}, preprocess={self.preprocess})"


RepresentationLike: TypeAlias = ArrayLike | Representation


def as_input(value: object, name: str, steps: tuple[Step, ...] = ()) -> Input:
    if isinstance(value, Representation):
        item = value._input
    else:
        array = as_real_array(value, name)
        item = Input(Data(flattened(array, name), row_index(value), array.ndim))
    for step in steps:
        step.check(item.shape, name)
    return item.then(*steps)

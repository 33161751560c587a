"""What a measure's declaration says: the product it needs, its closing formula, and its properties."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

from repalign._measures.job import Product
from repalign._representation.columns import Mask, Vector

E = TypeVar("E")

InputKind: TypeAlias = Literal["features", "gram", "distances", "logits"]

# Changes to one input that leave a score as it is. Each set includes the changes that it implies.
TRANSLATION = frozenset({"translation"})
SCALING = frozenset({"isotropic_scaling"})
ROW_SCALING = SCALING | {"row_scaling"}
PERMUTATION = frozenset({"unit_permutation"})
ORTHOGONAL = PERMUTATION | {"orthogonal"}
INVERTIBLE = ORTHOGONAL | SCALING | {"invertible_linear"}
SIMILARITY = ORTHOGONAL | SCALING | TRANSLATION
AFFINE = INVERTIBLE | TRANSLATION


@dataclass(frozen=True)
class Caution:
    """Why the scores of some pairs are likely to mislead."""

    pairs: Mask
    reason: Callable[[int], str]
    """For the pair at a position."""


@dataclass(frozen=True, kw_only=True)
class Definition(Generic[E]):
    needs: Product[E]
    score: Callable[[E], Vector]
    """The closing formula, for all pairs at once. It never sees rows."""
    higher_is_similar: bool
    range: tuple[float, float]
    invariances: frozenset[str]
    symmetric: bool = True
    is_metric: bool = False
    paired: bool = True
    input_kind: InputKind = "features"
    min_rows: int = 2
    min_rows_because: str = ""
    defined_for_constants: bool = False
    caution: Callable[[E], Caution] | None = None
    undefined: str = "the result is too large for float64"
    """Why a score is not finite, when one is not."""

    @property
    def weighs_units_by_variance(self) -> bool:
        """Whether one large unit can decide the score. We cannot know for a measure that declares nothing."""
        return self.input_kind == "features" and bool(self.invariances) and not self.invariances >= INVERTIBLE

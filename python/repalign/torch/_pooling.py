"""From a layer's output to rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from repalign._errors import InputError, require, unknown_name
from repalign._spec import Value, bind, defaults_of, format_spec, parse_spec
from repalign.torch._calls import Call
from repalign.torch._layers import Layer


@dataclass(frozen=True)
class Positions:
    """A layer's output, with its axes known."""

    values: Tensor
    """Samples by positions by channels."""
    grid: tuple[int, ...] | None
    """The shape that the last positions make, if they make one. Any before them are class tokens."""
    mask: Tensor | None
    """True for the positions that are not padding."""
    is_mask_lost: bool
    """Whether the batch has padding that cannot be placed among these positions."""
    original: Tensor
    """With only the samples moved first."""
    layer: Layer

    @property
    def name(self) -> str:
        return self.layer.name

    @classmethod
    def of(cls, tensor: Tensor, layer: Layer, call: Call) -> Self:
        original = tensor.movedim(layer.layout.sample_axis, 0)
        last = original.reshape(len(original), 1, -1) if original.ndim < 3 else original
        last = last.movedim(1, -1) if layer.layout.channels_first and original.ndim > 2 else last
        values, grid, mask = last.flatten(1, -2), tuple(last.shape[1:-1]), call.mask
        if len(grid) == 1:
            grid = _patch_grid(grid[0], call.samples) if original.ndim > 2 else ()
        fits = mask is not None and mask.shape == values.shape[:2] and original.ndim > 2
        is_lost = mask is not None and not fits and original.ndim > 2 and not mask.all()
        return cls(values, grid or None, mask if fits else None, bool(is_lost), original, layer)

    def real(self, skip: int = 0, skip_last: int = 0) -> Tensor:
        """The mask, less so many tokens at each end of every sample."""
        require(
            not self.is_mask_lost,
            f"the positions of {self.name} are not the batch's tokens, so its padding cannot be left out",
        )
        mask = (
            self.values.new_ones(self.values.shape[:2], dtype=torch.bool) if self.mask is None else self.mask
        )
        place = mask.cumsum(dim=1)
        kept = mask & (place > skip) & (place <= place[:, -1:] - skip_last)
        if not kept.any(dim=1).all():
            shortest = int(place[:, -1].min())
            raise InputError(f"a sample has {shortest} tokens in {self.name}, which leaves none to pool")
        return kept

    def on_grid(self) -> Tensor:
        """Samples by channels by the grid."""
        assert self.grid is not None
        return self.values[:, -math.prod(self.grid) :].unflatten(1, self.grid).movedim(-1, 1)


def _patch_grid(tokens: int, images: Tensor) -> tuple[int, ...]:
    """The rows and columns of a vision transformer's square patches, after up to 8 other tokens."""
    if images.ndim != 4:
        return ()
    grids = [
        (images.shape[2] // patch, images.shape[3] // patch) for patch in range(1, min(images.shape[2:]) + 1)
    ]
    return next((grid for grid in grids if 0 <= tokens - math.prod(grid) <= 8), ())


def widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _flatten(output: Positions) -> Tensor:
    if output.mask is None or output.mask.all():
        return output.original.flatten(1)
    return output.original.where(
        output.mask.unsqueeze(1 if output.layer.layout.channels_first else -1), 0
    ).flatten(1)


def _mean(output: Positions, *, skip: int = 0, skip_last: int = 0) -> Tensor:
    kept = output.real(skip, skip_last).unsqueeze(-1)
    return widened(output.values).where(kept, 0).sum(dim=1) / kept.sum(dim=1)


def _first(output: Positions) -> Tensor:
    kept = output.real()
    return output.values[kept & (kept.cumsum(dim=1) == 1)]


def _last(output: Positions) -> Tensor:
    kept = output.real()
    return output.values[kept & (kept.cumsum(dim=1) == kept.sum(dim=1, keepdim=True))]


def _grid(output: Positions, *, size: int = 2) -> Tensor:
    require(
        output.grid is not None and len(output.grid) in (2, 3),
        f"{output.name} has shape {tuple(output.original.shape)}, which is no spatial grid: use pool='mean'",
    )
    cells = widened(output.on_grid())
    return (functional.adaptive_avg_pool2d if cells.ndim == 4 else functional.adaptive_avg_pool3d)(
        cells, size
    ).flatten(1)


def _positions(output: Positions, *, skip: int = 0, skip_last: int = 0) -> Tensor:
    return output.values[output.real(skip, skip_last)]


_POOLS: dict[str, Callable[..., Tensor]] = {
    pool.__name__.lstrip("_"): pool for pool in (_flatten, _mean, _first, _last, _grid, _positions)
}


class Pool:
    def __init__(self, text: str) -> None:
        require(isinstance(text, str), f"pool is text such as 'mean' or 'grid:size=2', not {text!r}")
        self._name, given = parse_spec(text)
        if self._name not in _POOLS:
            raise InputError(unknown_name("pool", self._name, _POOLS))
        self._settings: dict[str, Any] = bind(self._name, _POOLS[self._name], given)
        del self._settings["output"]
        for key, value in self._settings.items():
            least = int(key == "size")
            require(
                isinstance(value, int) and value >= least, f"{self._name}: {key} must be at least {least}"
            )

    def __str__(self) -> str:
        defaults: dict[str, Value] = defaults_of(_POOLS[self._name])
        return format_spec(
            self._name, {k: v for k, v in self._settings.items() if k == "size" or v != defaults[k]}
        )

    def __call__(self, output: Positions) -> Tensor:
        if output.original.ndim < 3:
            return output.values[:, 0]
        return _POOLS[self._name](output, **self._settings)

    @property
    def mixes_in_first_token(self) -> bool:
        return self._settings.get("skip") == 0

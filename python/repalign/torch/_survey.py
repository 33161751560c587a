"""What a model's modules give, learnt from trial runs on two and three samples.

Sizes alone cannot tell the axes apart: there may be as many tokens or channels as samples.
"""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import nn

from repalign.torch._calls import Call
from repalign.torch._dataflow import Dataflow
from repalign.torch._hooks import Run, main_tensor, watching

_CHANNELS_FIRST = (
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)
_CHANNELS_LAST = (nn.Linear, nn.LayerNorm, nn.Embedding, nn.RNNBase, nn.MultiheadAttention)


@dataclass(frozen=True)
class Layout:
    sample_axis: int
    channels_first: bool
    """Whether channels come before positions, once the samples are first."""


@dataclass
class _Trial:
    shapes: dict[Run, tuple[int, ...] | None] = field(default_factory=dict)
    """In the order that they finish."""
    channels: dict[Run, tuple[bool, int]] = field(default_factory=dict)
    """Whether the last module to mix channels had them first, and how many it gave."""
    values: dict[Run, int | None] = field(default_factory=dict)
    bottlenecks: set[int] = field(default_factory=set)


class Survey:
    def __init__(
        self, model: nn.Module, call: Call, keys: dict[str, str | None], batch_axis: int | None
    ) -> None:
        """`keys` picks a part of some modules' outputs."""
        self.modules = {name: module for name, module in model.named_modules() if name}
        self._model, self._keys = model, keys
        is_sequence_first = any(getattr(module, "batch_first", True) is False for module in model.modules())
        axes = [batch_axis] if batch_axis is not None else [0, 1][: 1 + is_sequence_first]
        for axis in axes:
            # A model may need its batch whole, as a graph network does. Its own errors come with the batch.
            with suppress(Exception):
                small = call.resized(2, axis)
                self._two, self._three = self._try(small), self._try(call.resized(3, axis))
                if batch_axis is not None or self._agrees_with_declarations():
                    self.batch_axis, self._call, self._sizes = axis, small, (2, 3)
                    return
        self.batch_axis, self._call = axes[0], call
        self._two = self._three = self._try(call)
        self._sizes = (call.samples.shape[self.batch_axis],) * 2

    @property
    def runs(self) -> list[Run]:
        return list(self._two.shapes)

    @cached_property
    def cuts(self) -> dict[Run, int]:
        """The runs that no skip connection passes by. Those with the same number give the same values."""
        traced = self._try(self._call, is_traced=True)
        return {run: value for run, value in traced.values.items() if value in traced.bottlenecks and value}

    def layout(self, run: Run) -> Layout | str:
        """Or why it has none."""
        shape, other = self._two.shapes[run], self._three.shapes.get(run)
        if shape is None or other is None:
            return "gives no tensor" + ("" if self._keys.get(run.module) is None else " under that key")
        axes = self._sample_axes(shape, other)
        if not axes or (len(axes) > 1 and self._two is not self._three):
            return "gives a tensor that has no single axis of samples"
        rest = shape[: axes[0]] + shape[axes[0] + 1 :]
        were_first, count = self._two.channels[run]
        could_be_first, could_be_last = rest[:1] == (count,), rest[-1:] == (count,)
        if could_be_first and could_be_last:
            return Layout(axes[0], were_first)
        return Layout(axes[0], could_be_first or (not could_be_last and len(rest) > 2))

    def _sample_axes(self, shape: tuple[int, ...], other: tuple[int, ...]) -> list[int]:
        return [axis for axis, sizes in enumerate(zip(shape, other, strict=False)) if sizes == self._sizes]

    def _agrees_with_declarations(self) -> bool:
        """Whether the first module that says where its samples lie saw their number change there."""
        for run, shape in self._two.shapes.items():
            is_first, other = getattr(self.modules[run.module], "batch_first", None), self._three.shapes[run]
            if is_first is not None and shape is not None and other is not None and len(shape) == 3:
                return shape[int(not is_first)] != other[int(not is_first)] or shape == other
        return True

    def _try(self, call: Call, *, is_traced: bool = False) -> _Trial:
        trial, channels = _Trial(), (False, 0)
        flow: Dataflow | None = Dataflow(call.samples) if is_traced else None

        def see(run: Run, output: Any) -> None:
            nonlocal channels
            tensor, module = main_tensor(output, self._keys.get(run.module)), self.modules[run.module]
            if (
                tensor is not None
                and tensor.ndim > 1
                and isinstance(module, _CHANNELS_FIRST + _CHANNELS_LAST)
            ):
                is_first = isinstance(module, _CHANNELS_FIRST)
                channels = is_first, tensor.shape[1 if is_first else -1]
            trial.shapes[run], trial.channels[run] = None if tensor is None else tuple(tensor.shape), channels
            trial.values[run] = None if flow is None else flow.value(tensor)

        with torch.no_grad(), watching(self._model, self.modules, see), flow or nullcontext():
            output = call.run(self._model)
        if flow is not None:
            trial.bottlenecks = flow.bottlenecks(main_tensor(output))
        return trial

"""From a batch, in whatever form a loader gives it, to a call of a model."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from repalign._errors import InputError, require

Prepare: TypeAlias = Callable[[Any], Any]

TARGET_KEYS = ("labels", "label", "targets", "target")

_MASK = "attention_mask"
_KEEPING_MASKS = (_MASK, "mask")

_PATTERN_MASKS = ("attn_mask", "memory_mask", "src_mask", "tgt_mask")
"""These say which token may see which, and have no axis of samples."""

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Arguments(tuple[Any, ...]):
    """A batch of which no part is labels."""


@dataclass(frozen=True)
class Call:
    """A model's arguments by name. The first `positional` of them are passed by position."""

    arguments: dict[str, Any]
    positional: int
    main: str
    """The argument that holds the samples."""
    pattern_masks: tuple[str, ...]
    withheld: tuple[str, ...] = ()
    """A mask that the model has no use for, but that pooling needs."""

    @property
    def samples(self) -> Tensor:
        return self.arguments[self.main]

    @property
    def mask(self) -> Tensor | None:
        """Samples by tokens: true for those that are not padding."""
        for name, value in self.arguments.items():
            if name.endswith("padding_mask") and isinstance(value, Tensor):
                return value == 0
            if name in _KEEPING_MASKS and name not in self.pattern_masks and getattr(value, "ndim", 0) == 2:
                return value != 0
        return None

    def run(self, model: nn.Module) -> Any:
        # On copies, since a model may work in place on its input.
        values = [value.clone() if isinstance(value, Tensor) else value for value in self.arguments.values()]
        named = zip(list(self.arguments)[self.positional :], values[self.positional :], strict=True)
        return model(*values[: self.positional], **{k: v for k, v in named if k not in self.withheld})

    def padded_on_the_right(self) -> Self:
        return replace(self, arguments=_padded_on_the_right(self.arguments))

    def resized(self, count: int, axis: int) -> Self:
        """With `count` samples, supposing that they lie along `axis`."""
        size, arguments = self.samples.shape[axis], dict(self.arguments)
        for name, value in arguments.items():
            own = 0 if name.endswith(("padding_mask", "attention_mask")) else axis
            if (
                isinstance(value, Tensor)
                and name not in self.pattern_masks
                and value.shape[own : own + 1] == (size,)
            ):
                arguments[name] = value.index_select(own, torch.arange(count, device=value.device) % size)
        return replace(self, arguments=arguments)


def each_batch(batches: Any) -> Iterable[Any]:
    """One tensor, or one tokenizer's output, is one batch."""
    if isinstance(batches, Tensor | np.ndarray | Mapping):
        return [batches]
    is_data_set = isinstance(batches, torch.utils.data.Dataset) and not isinstance(batches, Iterable)
    require(not is_data_set, "a Dataset gives single samples: wrap it in a DataLoader")
    is_iterable = isinstance(batches, Iterable) and not isinstance(batches, str)
    require(is_iterable, f"batches must be a DataLoader or a list of batches, not {type(batches).__name__}")
    return batches


def make_call(model: nn.Module, batch: Any, prepare: Prepare | None) -> Call:
    parameters = inspect.signature(model.forward).parameters
    given = batch if prepare is None else prepare(batch)
    if isinstance(given, Mapping):
        call = _on_device(model, _named(given, parameters), 0)
        takes_any = any(own.kind == own.VAR_KEYWORD for own in parameters.values())
        return call if takes_any or _MASK in parameters else replace(call, withheld=(_MASK,))
    values = list(given) if isinstance(given, list | tuple) else [given]
    if prepare is None and values and isinstance(values[0], Mapping) and len(values) <= 2:
        return make_call(model, values[0], None)
    names = [name for name, own in parameters.items() if own.kind in _POSITIONAL]
    if prepare is None and not isinstance(given, Arguments):
        values = _without_targets(values, [parameters[name] for name in names])
    names += [f"argument {place}" for place in range(len(names), len(values))]
    return _on_device(model, dict(zip(names, values, strict=False)), len(values))


def _on_device(model: nn.Module, arguments: dict[str, Any], positional: int) -> Call:
    like = next(model.parameters(), None)
    arguments = {name: _placed(value, like) for name, value in arguments.items()}
    tensors = [name for name, value in arguments.items() if isinstance(value, Tensor) and value.ndim]
    require(
        bool(tensors), "a batch holds no tensor for the model: pass prepare= to turn texts or images into one"
    )
    main = getattr(model, "main_input_name", None)
    patterns = (*_PATTERN_MASKS, "mask") if isinstance(model, nn.TransformerEncoder) else _PATTERN_MASKS
    return Call(arguments, positional, main if main in tensors else tensors[0], patterns)


def _named(given: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    """What the model has a name for, in its order. Labels and other columns of a data set are left out."""
    offered = {name: value for name, value in given.items() if name not in TARGET_KEYS}
    known = {name: offered[name] for name in parameters if name in offered}
    if not known and any(own.kind == own.VAR_KEYWORD for own in parameters.values()):
        return offered
    if not known:
        raise InputError(
            f"a batch has the keys {', '.join(map(str, given))}, "
            f"but the model takes {', '.join(parameters)}: "
            "pass prepare= to make its arguments from a batch"
        )
    return known | ({_MASK: offered[_MASK]} if _MASK in offered else {})


def _without_targets(values: list[Any], parameters: list[inspect.Parameter]) -> list[Any]:
    """A loader's (inputs, labels) and a model's several inputs look alike, so its signature decides."""
    needed = max(sum(own.default is own.empty for own in parameters), 1)
    extra = values[needed:]
    if len(parameters) > needed and any(getattr(value, "ndim", 0) > 1 for value in extra):
        raise InputError(
            f"a batch has {len(values)} parts, and it is not clear whether part {needed + 1} is the model's "
            f"{parameters[needed].name} or holds labels: give a dict, or pass prepare= to pick the arguments"
        )
    return values[:needed]


def _placed(value: Any, like: Tensor | None) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.tensor(value)
        value = value.to(like.dtype) if like is not None and value.is_floating_point() else value
    return value.to(like.device) if like is not None and isinstance(value, Tensor) else value


def _padded_on_the_right(arguments: dict[str, Any]) -> dict[str, Any]:
    """With padding in front, a text's positions would depend on the longest of its batch mates."""
    mask = arguments.get("attention_mask")
    if not isinstance(mask, Tensor) or mask.ndim != 2 or "position_ids" in arguments or mask[:, 0].all():
        return arguments
    if (mask[:, 1:].long() < mask[:, :-1].long()).any():
        return arguments
    rows, order = (
        torch.arange(len(mask), device=mask.device)[:, None],
        (mask == 0).long().argsort(dim=1, stable=True),
    )
    return {
        name: value[rows, order] if isinstance(value, Tensor) and value.shape[:2] == mask.shape else value
        for name, value in arguments.items()
    }

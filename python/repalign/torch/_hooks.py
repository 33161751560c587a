"""Running a model and seeing, or changing, what its modules give, without leaving a trace on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_MAIN_KEYS = ("logits", "last_hidden_state")


class Run(NamedTuple):
    """One call of a module, counted from 1."""

    module: str
    number: int


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    was_fused = torch.backends.mha.get_fastpath_enabled()
    try:
        model.eval()
        for parameter in trainable:
            parameter.requires_grad_(False)
        # The fused path skips a transformer's inner modules, and hands on nested tensors.
        torch.backends.mha.set_fastpath_enabled(False)
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)
        for parameter in trainable:
            parameter.requires_grad_(True)
        for module, mode in modes:
            module.training = mode


@contextmanager
def hooked(model: nn.Module, names: Iterable[str], see: Callable[[Run, Any], Any]) -> Iterator[None]:
    """For one forward pass. What `see` returns, unless None, takes the place of the module's output."""
    counts: Counter[str] = Counter()

    def hook(name: str, _module: nn.Module, _inputs: object, output: Any) -> Any:
        counts[name] += 1
        return see(Run(name, counts[name]), output)

    with ExitStack() as hooks:
        for name in dict.fromkeys(names):
            hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(hook, name)))
        yield


@contextmanager
def watching(model: nn.Module, names: Iterable[str], see: Callable[[Run, Any], Any]) -> Iterator[None]:
    with frozen(model), hooked(model, names, see):
        yield


def main_tensor(output: Any, key: str | None = None) -> Tensor | None:
    """The part under `key`; by default the logits, the last hidden state, or the first tensor."""
    if isinstance(output, Tensor):
        return output if key is None else None
    place = _place(output, key)
    return None if place is None else main_tensor(output[place])


def with_main_tensor(output: Any, tensor: Tensor, key: str | None = None) -> Any:
    if isinstance(output, Tensor):
        return tensor
    place = _place(output, key)
    changed = list(output) if isinstance(output, tuple) else copy(output)
    changed[place] = with_main_tensor(output[place], tensor)
    return getattr(output, "_make", tuple)(changed) if isinstance(output, tuple) else changed


def _place(output: Any, key: str | None) -> Any:
    if isinstance(output, nn.utils.rnn.PackedSequence) or not isinstance(output, Mapping | tuple | list):
        return None
    places: Iterable[Any] = (
        [*(k for k in _MAIN_KEYS if k in output), *output]
        if isinstance(output, Mapping)
        else range(len(output))
    )
    if key is not None:
        return next((place for place in places if str(place) == key), None)
    # A packed sequence is an RNN's main output, so its final state must not stand in for it.
    return next(
        (place for place in places if isinstance(output[place], Tensor | Mapping | tuple | list)), None
    )

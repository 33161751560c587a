"""Which values follow from which in one forward pass, to find where no skip connection passes by."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class Dataflow(TorchDispatchMode):
    """Numbers the values that follow from the samples, in the order that they are made.

    A value is the content of a storage, so a view is the same value and a change in place is a new one. Masks
    and positions reach every block without being skip connections: they start from other arguments, from
    shapes, or from comparisons, and none of those is followed.
    """

    def __init__(self, samples: Tensor) -> None:
        super().__init__()
        self._sources: list[set[int]] = [set()]
        self._latest = {_storage(samples): 0}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        sources = {value for tensor in _tensors([args, kwargs]) if (value := self.value(tensor)) is not None}
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if not func.is_view:
            is_followed = bool(sources) and not name.endswith("_like") and not name.startswith("new_")
            for tensor in _tensors(result):
                if is_followed and tensor.dtype != torch.bool:
                    self._latest[_storage(tensor)] = len(self._sources)
                    self._sources.append(sources)
                else:
                    self._latest.pop(_storage(tensor), None)
        return result

    def value(self, tensor: Tensor | None) -> int | None:
        return None if tensor is None else self._latest.get(_storage(tensor))

    def bottlenecks(self, output: Tensor | None) -> set[int]:
        """The values that every path from the samples to the output goes through."""
        last, found = self.value(output), set()
        waiting = set() if last is None else {last}
        while waiting:
            if len(waiting) == 1:
                found |= waiting
            latest = max(waiting)
            waiting = (waiting - {latest}) | self._sources[latest]
        return found


def _storage(tensor: Tensor) -> int:
    is_plain = tensor.layout == torch.strided and not tensor.is_nested
    return tensor.untyped_storage().data_ptr() if is_plain else id(tensor)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield from [value] if value.numel() else []
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)

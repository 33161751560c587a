"""Activations from files and folders."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repalign._errors import require
from repalign._io.array_files import Layer, locate_npy, locate_npz, npz_names, safetensors_contents
from repalign._io.files import reading
from repalign._io.provenance import Provenance
from repalign._representation.collection import require_distinct
from repalign._representation.stored import BLOCK_BYTES, Archive, Stored


@dataclass(frozen=True)
class Member:
    """One array of a file or folder."""

    layer: str
    locate: Callable[[], Stored | NDArray[Any]]
    model: str | None = None
    """The file or subfolder that it comes from, where a folder holds several models."""
    provenance: Provenance | None = None

    @property
    def name(self) -> str:
        return self.layer if self.model is None else f"{self.model}/{self.layer}"


class Activations(Archive):
    """Arrays by name, in order, as `load` and `repalign.torch.extract` give them.

    The properties are None unless the arrays come from one extraction.
    """

    __module__ = "repalign"

    def __init__(self, members: list[Member]) -> None:
        self._members = {member.name: member for member in members}
        first = members[0].provenance
        self._provenance = first if all(member.provenance is first for member in members) else None

    @property
    def pool(self) -> str | None:
        return None if self._provenance is None else self._provenance.pool

    @property
    def fingerprint(self) -> str | None:
        """The same for the same samples in the same order."""
        return None if self._provenance is None else self._provenance.fingerprint

    @property
    def token_counts(self) -> NDArray[np.int64] | None:
        """For each sample, without its padding."""
        counts = None if self._provenance is None else self._provenance.token_counts
        return None if counts is None else np.array(counts, np.int64)

    def __getitem__(self, name: str) -> NDArray[Any]:
        found = self.locate(name)
        return found.open(spills=False) if isinstance(found, Stored) else found

    def locate(self, name: str) -> Stored | NDArray[Any]:
        return self._members[name].locate()

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"<activations {list(self)}>"


def load(path: str | os.PathLike[str], *, stacked: bool = False) -> Activations:
    """The arrays in a .npy, .npz or .safetensors file, or in a folder of them, by name.

    An array is read when it is looked up, or when `pairwise` comes to it; .npy and .safetensors files are
    mapped, not read. A .npz, and a file from `extract`, keep their stored order;
    otherwise the order is natural, with "layer2" before "layer10". In a folder, the arrays of a subfolder or
    of a file of several are named "file/array". Pickles are refused.

    Args:
        path: The file or folder.
        stacked: Whether each array's first axis counts layers, which are then named by their position.
            Otherwise an array is one representation, whatever its number of axes.
    """
    return Activations(list_members(Path(path), stacked=stacked))


def in_memory(arrays: Mapping[str, NDArray[Any]], provenance: Provenance) -> Activations:
    return Activations(
        [Member(name, partial(np.asarray, rows), None, provenance) for name, rows in arrays.items()]
    )


def list_members(path: Path, *, stacked: bool) -> list[Member]:
    require(path.exists(), f"there is no file or folder {path}")
    members = _list_folder(path) if path.is_dir() else _list_file(path)
    require(bool(members), f"{path} holds no arrays" + (f" in {_FORMATS} files" if path.is_dir() else ""))
    if stacked:
        members = [
            layer for member in members for layer in _unstack(member, path, is_alone=len(members) == 1)
        ]
    require_distinct([member.name for member in members], str(path))
    return members


def _unstack(member: Member, path: Path, *, is_alone: bool) -> Iterator[Member]:
    stack = member.locate()
    require(
        len(stack.shape) >= 3,
        f"{path}: {member.name} has shape {stack.shape}, "
        "but a stack needs axes for layers, samples and features",
    )
    layers: Callable[[int], Stored | NDArray[Any]]
    if isinstance(stack, Stored) and stack.is_mapped:
        layers = partial(Layer, stack.shape[1:], stack.dtype, stack)
    else:
        # Opened once, since a compressed layer can only be reached through all those before it.
        layers = (
            stack.open(spills=stack.nbytes > 8 * BLOCK_BYTES) if isinstance(stack, Stored) else stack
        ).__getitem__
    for position in range(stack.shape[0]):
        yield Member(str(position), partial(layers, position), None if is_alone else member.name)


def _list_folder(folder: Path) -> list[Member]:
    with reading(folder):
        paths = sorted(
            folder.iterdir(), key=lambda path: natural_order(path.name if path.is_dir() else path.stem)
        )
    members = []
    for path in paths:
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir():
            members += [replace(inner, layer=inner.name, model=path.name) for inner in _list_folder(path)]
        elif path.suffix.lower() in _LISTERS:
            found = _list_file(path)
            # A file of one array is that array, whatever the array is called inside it.
            members += [
                replace(m, layer=path.stem) if len(found) == 1 else replace(m, model=path.stem) for m in found
            ]
    return members


def _list_file(path: Path) -> list[Member]:
    require(path.suffix.lower() in _LISTERS, f"cannot read {path}: activations come in {_FORMATS} files")
    return _LISTERS[path.suffix.lower()](path)


def natural_order(name: str) -> list[int | str]:
    return [
        int(part) if place % 2 else part.casefold() for place, part in enumerate(re.split(r"([0-9]+)", name))
    ]


def _list_npy(path: Path) -> list[Member]:
    return [Member(path.stem, partial(locate_npy, path))]


def _list_npz(path: Path) -> list[Member]:
    return [Member(name.removesuffix(".npy"), partial(locate_npz, path, name)) for name in npz_names(path)]


def _list_safetensors(path: Path) -> list[Member]:
    tensors, metadata = safetensors_contents(path)
    provenance = Provenance.from_metadata(metadata, path)
    # The library's writer sorts its tensors by type and name, so their own order means nothing.
    names = [*(provenance.layers if provenance else []), *sorted(tensors, key=natural_order)]
    return [Member(name, tensors[name], None, provenance) for name in dict.fromkeys(names) if name in tensors]


_LISTERS = {".npy": _list_npy, ".npz": _list_npz, ".safetensors": _list_safetensors}
_FORMATS = ", ".join(_LISTERS)

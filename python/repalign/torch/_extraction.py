"""A model's activations on batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from repalign._errors import InputError, first_few, require, warn
from repalign._io.activations import Activations, in_memory, load
from repalign._io.files import check_writable
from repalign._io.provenance import Provenance, Spool
from repalign._io.samples import Fingerprint
from repalign._representation.arrays import as_real_array
from repalign._runtime import ProgressBar
from repalign.torch._calls import Call, Prepare, each_batch, make_call
from repalign.torch._hooks import Run, frozen, hooked, main_tensor
from repalign.torch._layers import Layer, Layers, Selection
from repalign.torch._pooling import Pool, Positions, widened
from repalign.torch._survey import Survey

T = TypeVar("T")

_TOWERING = 5
"""A first token this many times as long as the others makes their mean tell the text's length."""


@dataclass(frozen=True)
class Extractor:
    """A model, with which layers to read and how to feed it. It is accepted wherever a model is, so that two
    models can differ in any of these. The fields are as for `extract`."""

    __module__ = "repalign.torch"

    model: nn.Module
    layers: Layers = None
    pool: str = "flatten"
    prepare: Prepare | None = None
    batch_axis: int | None = None

    def __post_init__(self) -> None:
        hint = ": for a name, use from_pretrained" if isinstance(self.model, str) else ""
        require(
            isinstance(self.model, nn.Module),
            f"a model is a torch.nn.Module, not {type(self.model).__name__}{hint}",
        )
        is_compiled = isinstance(self.model, torch.jit.ScriptModule)
        require(not is_compiled, "a TorchScript module takes no hooks: pass the module that it was made from")
        require(self.batch_axis in (None, 0, 1), f"batch_axis must be 0, 1 or None, not {self.batch_axis!r}")
        Selection(self.model, self.layers), Pool(self.pool)

    def __repr__(self) -> str:
        return f"<Extractor of {type(self.model).__name__}, pool={self.pool!r}>"


def as_extractor(model: nn.Module | Extractor, **settings: Any) -> Extractor:
    """Settings that are given replace an Extractor's own."""
    own = vars(model) if isinstance(model, Extractor) else {"model": getattr(model, "_orig_mod", model)}
    return Extractor(**own | {name: value for name, value in settings.items() if value is not None})


class Tap:
    """A model whose layers have been found, by trying it on the first batch."""

    def __init__(self, extractor: Extractor, batch: Any) -> None:
        self.model, self._prepare = extractor.model, extractor.prepare
        selection = Selection(self.model, extractor.layers)
        self.survey = Survey(self.model, self.call(batch), selection.keys, extractor.batch_axis)
        self.layers = selection.resolve(self.survey)

    def call(self, batch: Any) -> Call:
        return make_call(self.model, batch, self._prepare)

    def read(self, call: Call, keep: Callable[[Positions], T]) -> dict[str, T]:
        """What `keep` makes of each layer's Positions, which it must copy: the model may overwrite them."""
        with torch.no_grad(), frozen(self.model):
            return self.follow(call, keep)[1]

    def follow(self, call: Call, keep: Callable[[Positions], T]) -> tuple[Any, dict[str, T]]:
        """As `read`, after the model's output, in whatever mode the model is in."""
        by_run, kept = {layer.run: layer for layer in self.layers}, {}
        known, count = set(self.survey.runs), call.samples.shape[self.survey.batch_axis]

        def see(run: Run, output: Any) -> None:
            require(run in known, f"{run.module} runs more often on some batches than on the first")
            if (layer := by_run.get(run)) is not None:
                kept[layer.name] = keep(_checked(output, layer, call, count))

        with hooked(self.model, (run.module for run in by_run), see):
            output = call.run(self.model)
        for layer in self.layers:
            require(layer.name in kept, f"{layer.name} does not run on every batch")
        return output, {layer.name: kept[layer.name] for layer in self.layers}


def _checked(output: Any, layer: Layer, call: Call, count: int) -> Positions:
    tensor, axis = main_tensor(output, layer.key), layer.layout.sample_axis
    if tensor is None or tensor.shape[axis : axis + 1] != (count,):
        raise InputError(f"{layer.name} does not give a row for each of a batch's {count} samples")
    return Positions.of(tensor, layer, call)


class Reading:
    """One pass over the batches."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor, self._pool = extractor, Pool(extractor.pool)
        self._tap: Tap | None = None
        self._widths: dict[str, int] = {}
        self._first_tokens: dict[str, float] = {}
        self._fingerprint, self._token_counts = Fingerprint(), list[int]()

    def rows(self, batch: Any) -> dict[str, NDArray[Any]]:
        self._tap = self._tap or Tap(self._extractor, batch)
        call = self._tap.call(batch).padded_on_the_right()
        self._note_samples(batch, call, self._tap.survey.batch_axis)
        return self._tap.read(call, self._pooled)

    def finish(self) -> Provenance:
        require(self._tap is not None, "there are no batches; a generator is empty once it has been read")
        if towering := {name: ratio for name, ratio in self._first_tokens.items() if ratio > _TOWERING}:
            remedy = f"{str(self._pool).partition(':')[0]}:skip=1"
            warn(
                f"in {first_few(list(towering), most=3)} the first token has up to "
                f"{max(towering.values()):.0f} times the norm of the others, so the rows mostly tell each "
                f"text's length; leave it out with pool={remedy!r}, or --pool"
            )
        name = getattr(self._extractor.model, "name_or_path", None) or None
        return Provenance(
            list(self._widths), str(self._pool), str(self._fingerprint), name, self._token_counts or None
        )

    def _pooled(self, output: Positions) -> NDArray[Any]:
        rows = self._pool(output).to("cpu", copy=True)
        width = self._widths.setdefault(output.name, rows.shape[1])
        require(
            rows.shape[1] == width,
            f"{output.name} has {width} values for a sample in one batch and {rows.shape[1]} in another, as "
            "texts of unequal length do: use pool='mean', 'first' or 'last'",
        )
        if self._pool.mixes_in_first_token and output.grid is None and output.values.shape[1] > 1:
            ratio = _first_token_ratio(output)
            self._first_tokens[output.name] = max(ratio, self._first_tokens.get(output.name, 0.0))
        return as_real_array(rows, output.name)

    def _note_samples(self, batch: Any, call: Call, axis: int) -> None:
        samples, mask = call.samples.movedim(axis, 0).cpu(), call.mask
        rows, has_tokens = list(samples), samples.ndim == 2 and not samples.is_floating_point()
        if mask is not None and mask.shape == samples.shape[:2]:
            rows, has_tokens = [row[real] for row, real in zip(rows, mask.cpu(), strict=True)], True
        if has_tokens:
            self._token_counts += map(len, rows)
        if isinstance(batch, list | tuple) and all(isinstance(sample, str) for sample in batch):
            self._fingerprint.add("texts", (text.encode() for text in batch))
        elif isinstance(batch, list | tuple) and all(isinstance(sample, Path) for sample in batch):
            self._fingerprint.add("files", (path.read_bytes() for path in batch))
        elif isinstance(batch, list | tuple) and all(hasattr(sample, "getbands") for sample in batch):
            # Pillow's images, before each model's own resizing.
            self._fingerprint.add("images", (image.tobytes() for image in batch))
        else:
            self._fingerprint.add(
                "tensors", (as_real_array(row.flatten(), "a batch").tobytes() for row in rows)
            )


def _first_token_ratio(output: Positions) -> float:
    real, norms = output.real(), widened(output.values).norm(dim=-1)
    is_first = real & (real.cumsum(dim=1) == 1)
    others = norms[real & ~is_first]
    return float(norms[is_first].mean() / others.mean()) if others.any() else 0.0


def with_progress(batches: Any, progress: bool | None, stage: str) -> Iterator[Any]:
    listed = each_batch(batches)
    try:
        count = len(listed) if isinstance(listed, Sized) else 0
    except TypeError:
        count = 0  # A loader over a stream has a __len__ that fails.
    with ProgressBar(progress) as bar:
        for done, batch in enumerate(listed):
            if bar.is_wanted and count:
                bar.report(stage, min(done / count, 1.0))
            yield batch


def extract(
    model: nn.Module | Extractor,
    batches: Iterable[Any],
    layers: Layers = None,
    pool: str | None = None,
    *,
    prepare: Prepare | None = None,
    batch_axis: int | None = None,
    path: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Activations:
    """Each layer's activations, with a row for each sample, in the order that the layers run.

    The model runs on its own device, in evaluation mode and without gradients, and is left as it was. It is
    first tried on two and three samples, to find their axis in every output.

    Args:
        model: A module, or an Extractor.
        batches: Each is a tensor; a tuple of the arguments that the model requires, and any labels; or a dict
            of its arguments, of which `attention_mask`, `mask` or `*padding_mask` marks the padding.
        layers: Names, globs or types. "relu#2" is a module's second call, and "lstm[1]" a part of its output.
            By default, the blocks that no skip connection passes by.
        pool: "flatten", the default; "mean" over tokens or positions, and "mean:skip=1,skip_last=1" without
            those at the ends; the "first" or "last" token; "grid:size=2"; or "positions", with a row for
            each.
        prepare: From a batch to the model's arguments, such as a tokenizer.
        batch_axis: The axis of samples in the model's input. By default 0, or 1 if it goes that way into a
            module with `batch_first=False`.
        path: A .safetensors file to write as the batches come, which the result then maps.
        progress: Whether to show a bar.
    """
    reading = Reading(as_extractor(model, layers=layers, pool=pool, prepare=prepare, batch_axis=batch_axis))
    found = map(reading.rows, with_progress(batches, progress, "extracting"))
    if path is None:
        parts = list(found)
        provenance = reading.finish()
        return in_memory(
            {name: np.concatenate([own.pop(name) for own in parts]) for name in provenance.layers}, provenance
        )
    check_writable(Path(path), [".safetensors"])
    with Spool(Path(path).parent) as spool:
        for rows in found:
            spool.add(rows)
        spool.save(Path(path), reading.finish())
    return load(path)

"""Choosing a model's layers."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeAlias

from torch import nn

from repalign._errors import InputError, first_few, require, unknown_name, warn
from repalign.torch._hooks import Run
from repalign.torch._survey import Layout, Survey

Selector: TypeAlias = str | type[nn.Module]
Layers: TypeAlias = Selector | Iterable[Selector] | None

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


@dataclass(frozen=True)
class Layer:
    name: str
    run: Run
    key: str | None
    """The part of the module's output, if not the main one."""
    layout: Layout


@dataclass(frozen=True)
class _Wish:
    number: int | None = None
    key: str | None = None
    is_named: bool = False


class Selection:
    """Checked against the model's modules at once, and against what they do when there is a batch."""

    def __init__(self, model: nn.Module, layers: Layers) -> None:
        self._model, self._is_default = model, layers is None
        self._modules = {name: module for name, module in model.named_modules() if name}
        require(
            bool(self._modules),
            f"the model has no modules inside it: wrap it as nn.Sequential({type(model).__name__}(...))",
        )
        selectors = (
            [] if layers is None else [layers] if isinstance(layers, str | type | int) else list(layers)
        )
        require(
            self._is_default or bool(selectors), "layers is empty: name some, or pass None for the blocks"
        )
        self._wishes = [found for selector in selectors for found in self._matches(selector)]
        self.keys = {name: wish.key for name, wish in self._wishes}
        for name, wish in self._wishes:
            require(
                wish.key == self.keys[name],
                f"two parts of the output of {name} were asked for: extract each alone",
            )

    def resolve(self, survey: Survey) -> list[Layer]:
        """In the order that they run."""
        counts = Counter(run.module for run in survey.runs)
        chosen, faults = set(_blocks(self._model, survey)) if self._is_default else set(), []
        for name, wish in self._wishes:
            runs = [
                Run(name, number) for number in range(1, counts[name] + 1) if wish.number in (None, number)
            ]
            absence = f"runs {counts[name]} times, not {wish.number}" if counts[name] else "never runs"
            layouts = [survey.layout(run) for run in runs] or [absence]
            fault = next((f"{name} {layout}" for layout in layouts if isinstance(layout, str)), None)
            if fault is not None and wish.is_named:
                raise InputError(f"the layer {fault}" + self._hint(name))
            faults += [fault] if fault else []
            chosen.update(runs)
        layers = [
            Layer(self._name(run, counts[run.module]), run, self.keys.get(run.module), layout)
            for run in survey.runs
            if run in chosen and isinstance(layout := survey.layout(run), Layout)
        ]
        reason = first_few(faults, "; ") or "skip connections pass by all of them, so name some with layers="
        require(bool(layers), f"no layer can be extracted: {reason}")
        if faults:
            warn(f"some of the layers that match are left out: {reason}")
        return layers

    def _name(self, run: Run, count: int) -> str:
        key = self.keys.get(run.module)
        return run.module + (f"#{run.number}" if count > 1 else "") + ("" if key is None else f"[{key}]")

    def _hint(self, name: str) -> str:
        return f"; for its members, write '{name}.*'" if _only_holds(self._modules[name]) else ""

    def _matches(self, selector: object) -> list[tuple[str, _Wish]]:
        if isinstance(selector, type):
            names = [name for name, module in self._modules.items() if isinstance(module, selector)]
            require(bool(names), f"the model has no module of type {selector.__name__}")
            return [(name, _Wish()) for name in names]
        if not isinstance(selector, str):
            raise InputError(f"a layer is a name, a glob or a type of module, not {type(selector).__name__}")
        parts = re.fullmatch(r"(.*?)(?:#(\d+))?(?:\[(\w+)\])?", selector)
        if parts is not None and parts[1] in self._modules:
            return [(parts[1], _Wish(int(parts[2]) if parts[2] else None, parts[3], is_named=True))]
        names = [
            name
            for name, module in self._modules.items()
            if (fnmatchcase(name, selector) or type(module).__name__ == selector) and not _only_holds(module)
        ]
        if not names:
            raise InputError(self._unknown(selector))
        # "blocks.*" means the blocks, not everything inside them too.
        inside = tuple(f"{name}." for name in names)
        return [(name, _Wish()) for name in names if not name.startswith(inside)]

    def _unknown(self, name: str) -> str:
        if name in dict(self._model.named_parameters()) | dict(self._model.named_buffers()) and "." in name:
            return f"{name!r} is a parameter, not a layer; did you mean {name.rpartition('.')[0]!r}?"
        aliases = dict(self._model.named_modules(remove_duplicate=False))
        for own, module in self._modules.items():
            if aliases.get(name) is module:
                return f"{name!r} is the same module as {own!r}: use that name, with #2 for its second call"
        return unknown_name("layer", name, self._modules, most=30)


def _only_holds(module: nn.Module) -> bool:
    return isinstance(module, nn.ModuleList | nn.ModuleDict)


def _blocks(model: nn.Module, survey: Survey) -> list[Run]:
    """The outermost modules that no skip connection passes by, with any stack of them taken apart."""
    cut_names = {run.module for run in survey.cuts}

    def has_cuts_inside(name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in cut_names)

    def holds_stack(name: str, module: nn.Module) -> bool:
        if not has_cuts_inside(name):
            return False
        is_stack = isinstance(module, _CONTAINERS) and not _is_one_unit(module)
        return is_stack or any(holds_stack(f"{name}.{own}", child) for own, child in module.named_children())

    def outermost(prefix: str, module: nn.Module) -> Iterator[str]:
        children = list(module.named_children())
        for own, child in children:
            name, is_wrapped = prefix + own, len(children) == 1 and not prefix
            if holds_stack(name, child) or (has_cuts_inside(name) and (name not in cut_names or is_wrapped)):
                yield from outermost(f"{name}.", child)
            else:
                yield name

    names, distinct = set(outermost("", model)), dict[int, Run]()
    for run, value in survey.cuts.items():
        # Dropout and reshaping pass the same values on.
        if run.module in names:
            distinct.setdefault(value, run)
    return list(distinct.values())


def _is_one_unit(container: nn.Module) -> bool:
    """Such as a convolution with its normalisation and its activation."""
    is_flat = not any(list(child.children()) for child in container.children())
    return (
        isinstance(container, nn.Sequential)
        and is_flat
        and sum(p.ndim > 1 for p in container.parameters()) <= 1
    )

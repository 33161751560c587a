"""The models that the six tests need, each from the cache or trained, and the checks on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from repalign._errors import require
from repalign._runtime import ProgressBar
from repalign.benchmark._study import GROUP_TESTS, Check, Model, Study
from repalign.benchmark._zoo.cache import Cached, prepare_folder
from repalign.benchmark._zoo.domain import Domain, Recipe
from repalign.benchmark._zoo.training import Lesson

_PROCEDURE = 1
"""Part of every recipe's key. Raise it with any change to the networks or to their training."""

_LEAST_GAIN = 0.05
_LEAST_NOISE_FITTED = 0.8


@dataclass(frozen=True)
class _Trained:
    model: Model
    facts: dict[str, float]


class _Roster:
    """The groups without an intervention share the first seeds' models. No other two models share a seed."""

    def __init__(self, domain: Domain[Any]) -> None:
        count = domain.size.group
        self.seeds = [Recipe(seed) for seed in range(domain.size.seeds)]
        self.layered = [Recipe(seed, is_deep=domain.has_deep_variant) for seed in range(count)]
        self.groups: dict[str, dict[str, list[Recipe]]] = {test: {} for test in GROUP_TESTS}
        first = 0
        for test in GROUP_TESTS:
            for level in getattr(domain, test):
                first += 100
                share = 1 / domain.samples.classes if level is None else level
                own = [Recipe(first + seed, test, share) for seed in range(count)]
                name = "chance" if level is None else f"{level:g}"
                self.groups[test][name] = own if level or test == "shortcuts" else self.seeds[:count]
        grouped = [recipe for test in self.groups.values() for own in test.values() for recipe in own]
        self.recipes = list(dict.fromkeys([*self.seeds, *grouped, *self.layered]))


def stock(domains: Sequence[Domain[Any]], cache: Path, progress: bool | None) -> list[Study]:
    require(bool(domains), "a zoo needs at least one architecture")
    prepare_folder(cache)
    with ProgressBar(progress) as bar:
        return [_study(domain, cache, bar) for domain in domains]


def _study(domain: Domain[Any], cache: Path, bar: ProgressBar) -> Study:
    roster, samples = _Roster(domain), domain.samples
    taught = {
        "procedure": _PROCEDURE,
        "domain": domain.name,
        "architecture": domain.architecture,
        "classes": samples.classes,
        "epochs": domain.size.epochs,
        "training": domain.digest(samples.training),
    }
    observed = {"held_out": domain.digest(samples.held_out)}

    def report(finished: int, share: float) -> None:
        if bar.is_wanted:
            bar.report(f"training {domain.architecture}", (finished + share) / len(roster.recipes))

    trained = {}
    for finished, recipe in enumerate(roster.recipes):
        weights = Cached.of(cache, "weights", taught | asdict(recipe))
        activations = Cached.of(cache, "activations", taught | asdict(recipe) | observed)
        if (found := activations.read()) is None:
            _make(Lesson(domain, recipe), weights, activations, partial(report, finished))
            found = activations.read()
        assert found is not None
        layers = dict(found[0])
        logits = layers.pop("logits")
        trained[recipe] = _Trained(Model(f"seed {recipe.seed}", layers, logits), found[1])

    def models(recipes: list[Recipe]) -> list[Model]:
        return [trained[recipe].model for recipe in recipes]

    return Study(
        domain.name,
        samples.name,
        domain.architecture,
        models(roster.seeds),
        samples.labels[samples.held_out].numpy(),
        {test: {name: models(own) for name, own in groups.items()} for test, groups in roster.groups.items()},
        models(roster.layered),
        list(_checks(domain, roster, trained)),
    )


def _make(lesson: Lesson, weights: Cached, activations: Cached, report: Callable[[float], None]) -> None:
    network = lesson.untrained()
    if (found := weights.read()) is None:
        lesson.teach(network, report)
        frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
        weights.write(
            {name: own.numpy() for name, own in network.state_dict().items() if name not in frozen}, {}
        )
    else:
        saved = {name: torch.tensor(np.asarray(own)) for name, own in found[0].items()}
        network.load_state_dict(network.state_dict() | saved)
    (*layers, logits), facts = lesson.observe(network)
    arrays = {f"layer{place}": layer.numpy() for place, layer in enumerate(layers, 1)}
    activations.write(arrays | {"logits": logits.numpy()}, facts)


def _checks(domain: Domain[Any], roster: _Roster, trained: Mapping[Recipe, _Trained]) -> Iterator[Check]:
    def facts(recipes: list[Recipe], name: str) -> list[float]:
        return [trained[recipe].facts.get(name, 0.0) for recipe in recipes]

    labels = domain.samples.labels[domain.samples.held_out]
    useful = float(labels.bincount().max()) / len(labels) + _LEAST_GAIN
    yield Check("accuracy", "seeds", "lowest accuracy", min(facts(roster.seeds, "accuracy")), useful)
    if domain.has_deep_variant:
        yield Check("layers", "deep", "lowest accuracy", min(facts(roster.layered, "accuracy")), useful)
    for test, groups in roster.groups.items():
        for name, recipes in list(groups.items())[1:]:
            if test == "random_labels":
                fitted = min(facts(recipes, "noise_fitted"))
                yield Check(test, name, "lowest share of wrong labels fitted", fitted, _LEAST_NOISE_FITTED)
            elif test == "shortcuts":
                gain = float(min(np.subtract(facts(recipes, "cued_accuracy"), facts(recipes, "accuracy"))))
                yield Check(test, name, "lowest gain in accuracy from a true cue", gain, _LEAST_GAIN)
            else:
                own, plain = (facts(some, "augmented_accuracy") for some in (recipes, roster.seeds))
                yield Check(test, name, "mean accuracy on augmented inputs", fmean(own), max(plain))

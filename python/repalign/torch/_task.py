"""How well a model does on labelled batches."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from repalign._errors import InputError, require
from repalign.torch._calls import TARGET_KEYS, each_batch, make_call
from repalign.torch._extraction import Extractor
from repalign.torch._hooks import frozen, main_tensor
from repalign.torch._pooling import widened

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_IGNORED = -100


class Performance(NamedTuple):
    loss: float
    """The mean over the predictions."""
    accuracy: float | None
    """None unless the targets are classes."""


@dataclass
class Tally:
    """A model's mean loss and accuracy so far."""

    model: nn.Module
    loss: Loss | None
    total: float = 0.0
    right: int | None = 0
    count: int = 0

    def add(self, output: Any, batch: Any) -> Tensor:
        """Gives the batch's mean loss."""
        predictions, targets = self._paired(output, batch)
        are_classes = not targets.is_floating_point() and predictions.ndim == targets.ndim + 1
        if self.loss is not None:
            mean = self.loss(predictions, targets)
        elif are_classes:
            require(
                bool(((targets >= 0) & (targets < predictions.shape[-1])).all()),
                f"the model has {predictions.shape[-1]} outputs, so classes must run from 0 to one less; "
                "for a single logit, pass loss=",
            )
            mean = functional.cross_entropy(predictions, targets.long())
        else:
            require(
                targets.is_floating_point() and predictions.numel() == targets.numel(),
                f"the model gives shape {tuple(predictions.shape)} for targets of shape "
                f"{tuple(targets.shape)} and type {targets.dtype}, which is neither classification nor "
                "regression: pass loss=",
            )
            mean = (predictions - targets.reshape_as(predictions)).square().sum() / len(targets)
        require(mean.ndim == 0, f"loss must give the mean of a batch, not shape {tuple(mean.shape)}")
        require(
            bool(mean.isfinite()), f"the loss is {mean.item()} on a batch; if training, lower learning_rate"
        )
        self.total, self.count = self.total + mean.item() * len(targets), self.count + len(targets)
        has_accuracy = self.right is not None and are_classes and predictions.shape[-1] > 1
        self.right = (
            (self.right or 0) + int((predictions.argmax(dim=-1) == targets).sum()) if has_accuracy else None
        )
        return mean

    def result(self) -> Performance:
        require(self.count > 0, "there are no batches; a generator is empty once it has been read")
        return Performance(self.total / self.count, None if self.right is None else self.right / self.count)

    def _paired(self, output: Any, batch: Any) -> tuple[Tensor, Tensor]:
        predictions = main_tensor(output)
        if predictions is None:
            raise InputError("the model gives no tensor of predictions")
        predictions, targets = widened(predictions), _targets(batch).to(predictions.device)
        if (
            not targets.is_floating_point()
            and predictions.ndim == 2
            and predictions.shape[:1] == targets.shape
        ):
            return _by_position(predictions, targets)
        if targets.is_floating_point() or predictions.ndim < 3:
            return predictions, targets
        if predictions.shape[:-1] != targets.shape:
            return _by_position(predictions.movedim(1, -1), targets)
        # A Hugging Face language model is given its own input as labels, and predicts the next token.
        if (
            hasattr(self.model, "generate")
            and getattr(getattr(self.model, "config", None), "is_encoder_decoder", None) is False
        ):
            predictions, targets = predictions[:, :-1], targets[:, 1:]
        return _by_position(predictions, targets)


def _by_position(predictions: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if predictions.shape[:-1] != targets.shape:
        raise InputError(
            f"the model's output has {predictions.ndim} axes that do not fit targets of shape "
            f"{tuple(targets.shape)}: it needs a head for the task"
        )
    return predictions[targets != _IGNORED], targets[targets != _IGNORED]


def _targets(batch: Any) -> Tensor:
    if isinstance(batch, Mapping) and (keys := [key for key in TARGET_KEYS if key in batch]):
        return torch.as_tensor(batch[keys[0]])
    if isinstance(batch, list | tuple) and len(batch) > 1 and not isinstance(batch[-1], str):
        return torch.as_tensor(batch[-1])
    raise InputError("the task needs targets: make each batch (inputs, targets), or a dict with 'labels'")


def evaluate(
    model: nn.Module | Extractor, batches: Iterable[Any], *, loss: Loss | None = None
) -> Performance:
    """The loss and the accuracy of a model, stitched or not.

    Args:
        model: A module, or an Extractor for its `prepare`.
        batches: Each is (inputs, targets), or a dict with "labels".
        loss: From predictions and targets to their mean loss. By default, cross-entropy for integer targets,
            and for others the squared error of a row.
    """
    module, prepare = (model.model, model.prepare) if isinstance(model, Extractor) else (model, None)
    takes_batches = hasattr(module, "on_batch")
    tally = Tally(module.back if takes_batches else module, loss)
    with torch.no_grad(), frozen(module):
        for batch in each_batch(batches):
            tally.add(
                module.on_batch(batch) if takes_batches else make_call(module, batch, prepare).run(module),
                batch,
            )
    return tally.result()

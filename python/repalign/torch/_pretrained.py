"""Models from Hugging Face, each with its own tokenizer or image processor."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from repalign._errors import InputError, require, require_extra, warn
from repalign._io.samples import read_image
from repalign.torch._extraction import Extractor
from repalign.torch._layers import Layers
from repalign.torch._pooling import Pool

_MAIN_INPUTS = {"texts": "input_ids", "images": "pixel_values"}


def from_pretrained(
    name: str | os.PathLike[str],
    inputs: Literal["texts", "images"],
    *,
    layers: Layers = None,
    pool: str = "mean",
    device: str | torch.device | None = None,
) -> Extractor:
    """A model without its head, ready for batches that are lists of texts, or of images or their Paths.

    Of an encoder–decoder it takes the encoder, and of a model with two towers the one for these inputs. Code
    that comes with a model is never run. It needs the `transformers` extra.

    Args:
        name: On Hugging Face, or a local folder.
        inputs: "texts" or "images".
        layers: As for `extract`.
        pool: As for `extract`.
        device: By default, a GPU if there is one.
    """
    require(inputs in _MAIN_INPUTS, f"inputs must be 'texts' or 'images', not {inputs!r}")
    Pool(pool)
    place = _device(device)
    model = load_model(name, inputs)
    prepare = _Tokenizing(name, model.config) if inputs == "texts" else _Processing(name)
    return Extractor(model.to(place, torch.float32 if place.type == "cpu" else None), layers, pool, prepare)


def load_model(name: str | os.PathLike[str], inputs: str) -> Any:
    require_extra("transformers", "transformers", "loading a model by name")
    import transformers

    with _loading(f"the model {name}"):
        whole = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
    model = getattr(whole, "text_model" if inputs == "texts" else "vision_model", whole)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    takes = getattr(model, "main_input_name", _MAIN_INPUTS[inputs])
    require(takes == _MAIN_INPUTS[inputs], f"{name} takes {takes}, so it cannot be run on {inputs}")
    model.name_or_path = str(name)
    return model


def load_tokenizer(name: str | os.PathLike[str]) -> Any:
    """One that pads, on the right."""
    from transformers import AutoTokenizer

    with _loading(f"what prepares texts for {name}"):
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right", trust_remote_code=False)
        has_words = len(tokenizer) > len(tokenizer.all_special_ids)
        require(has_words, "it has no tokenizer's files; save the tokenizer beside the model")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load {what}: {error}") from error


def quiet_transformers() -> None:
    """Its notes on heads that go unused would bury ours."""
    require_extra("transformers", "transformers", "loading a model by name")
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def _device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device {device}: {error}") from error


class _Tokenizing:
    def __init__(self, name: str | os.PathLike[str], config: Any) -> None:
        self._tokenizer = load_tokenizer(name)
        self._longest = min(
            self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 2**20)
        )
        self._has_warned = False

    def __call__(self, texts: Sequence[str]) -> Any:
        are_texts = not isinstance(texts, str) and all(isinstance(text, str) for text in texts)
        require(are_texts, "each batch must be a list of texts, as in [texts[:32], texts[32:]]")
        tokens = self._tokenizer(
            list(texts), padding=True, truncation=True, max_length=self._longest, return_tensors="pt"
        )
        if tokens["input_ids"].shape[1] == self._longest and not self._has_warned:
            self._has_warned = True
            warn(f"some texts reach the model's limit of {self._longest} tokens, and are cut there")
        return tokens


class _Processing:
    def __init__(self, name: str | os.PathLike[str]) -> None:
        require_extra("PIL", "transformers", "reading images")
        from transformers import AutoImageProcessor

        with _loading(f"what prepares images for {name}"):
            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)

    def __call__(self, images: Sequence[Any]) -> Any:
        opened = [read_image(Path(image)) if isinstance(image, str | Path) else image for image in images]
        return self._processor(opened, return_tensors="pt")

"""The data, the small networks and the command line that the examples share."""

import argparse
import gzip
import random
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

T = TypeVar("T")

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's dataset-fashion-mnist puts the images and labels of Xiao et al. 2017."""

FORTUNES = [
    Path("/usr/share/games/fortunes", name)
    for name in ("wisdom", "people", "science", "work", "literature", "computers")
]


def options(
    description: str | None, picture: str, *, images: bool = False, texts: bool = False
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--picture", type=Path, default=Path(picture), help=f"where to draw ({picture})")
    if images:
        parser.add_argument("--images", type=Path, default=FASHION_MNIST, help="Fashion-MNIST's four files")
    if texts:
        parser.add_argument("--texts", type=Path, nargs="+", default=FORTUNES, help="a file for each topic")
    return parser.parse_args()


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{step}: {time.perf_counter() - start:.1f} s", flush=True)


def in_batches(samples: Sequence[T], size: int = 32) -> list[Sequence[T]]:
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def read_sentences(paths: list[Path], count: int, most_words: int = 40) -> dict[str, int]:
    """A seeded choice among the distinct entries of 5 words or more, each with the position of its file."""
    topics = {}
    for topic, path in enumerate(paths):
        text = path.read_text(encoding="utf-8-sig")
        fortunes = re.split(r"^%$", text, flags=re.MULTILINE)
        # A fortune may end with the name of its author, after two dashes.
        entries = [re.split(r"\n\s+--", own)[0] for own in fortunes] if fortunes[1:] else text.splitlines()
        topics |= {
            " ".join(words): topic for words in map(str.split, entries) if 5 <= len(words) <= most_words
        }
    if len(topics) < count:
        raise SystemExit(f"The files hold {len(topics)} sentences of 5 to {most_words} words, not {count}.")
    return {sentence: topics[sentence] for sentence in random.Random(0).sample(sorted(topics), count)}


def fashion_mnist(folder: Path, part: str, count: int) -> tuple[Tensor, Tensor]:
    """The first images of "train" or "t10k", from 0 to 1, and their classes."""
    pixels, classes = (
        np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=start
        )
        for name, start in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    return torch.tensor(pixels.reshape(-1, 1, 28, 28)[:count]) / 255, torch.tensor(classes[:count]).long()


def labelled(inputs: Tensor, classes: Tensor, size: int = 250) -> list[tuple[Tensor, Tensor]]:
    return list(zip(inputs.split(size), classes.split(size), strict=True))


def small_cnn(seed: int, width: int = 16) -> nn.Sequential:
    """Four convolutional blocks, "0" to "3", and a head."""
    torch.manual_seed(seed)
    sizes = [(1, width, 2), (width, width, 1), (width, 2 * width, 2), (2 * width, 2 * width, 1)]
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, step, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b, step in sizes
    ]
    return nn.Sequential(*blocks, nn.Sequential(nn.Flatten(), nn.Linear(2 * width * 49, 10)))


def epochs_of_training(model: nn.Module, inputs: Tensor, classes: Tensor, epochs: int) -> Iterator[int]:
    """Trains as it is read, with the model in evaluation mode between epochs."""
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, epochs * -(-len(inputs) // 100))
    for epoch in range(1, epochs + 1):
        model.train()
        for rows in torch.randperm(len(inputs)).split(100):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), classes[rows]).backward()
            optimiser.step()
            schedule.step()
        model.eval()
        yield epoch


def trained(model: nn.Module, inputs: Tensor, classes: Tensor, epochs: int) -> nn.Module:
    list(epochs_of_training(model, inputs, classes, epochs))
    return model

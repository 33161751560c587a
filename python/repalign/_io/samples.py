"""Texts and images to run a model on, and the fingerprint that tells whether two runs had the same ones."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repalign._errors import require
from repalign._io.delimited import TABLE_SUFFIXES, TEXT_HEADERS, read_columns
from repalign._io.files import read_text, reading
from repalign._io.readers.member import natural_order

_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


class Fingerprint:
    """Of samples in order, however they are cut into batches."""

    def __init__(self) -> None:
        self._digest, self._kind = hashlib.sha256(), ""

    def add(self, kind: str, samples: Iterable[bytes]) -> None:
        self._kind = kind
        for sample in samples:
            self._digest.update(len(sample).to_bytes(8, "little") + sample)

    def __str__(self) -> str:
        return f"{self._kind}:{self._digest.hexdigest()[:32]}"


def read_texts(path: Path) -> list[str]:
    """A text on each line that is not blank, or in the text column of a table."""
    require(not path.is_dir(), f"{path} is a folder, but texts come in one file, a text on each line")
    require(
        path.suffix.lower() not in (".json", ".jsonl"),
        f"{path} is JSON by its name, but each line would be read whole: save the texts as .txt or .csv",
    )
    if path.suffix.lower() in TABLE_SUFFIXES:
        lines = read_columns(path, [TEXT_HEADERS])
        for line in lines:
            require(bool(line.fields[0].strip()), f"{line.place} has no text")
        return [line.fields[0].strip() for line in lines]
    texts = [text for line in read_text(path).split("\n") if (text := line.strip())]
    require(bool(texts), f"{path} holds no texts")
    return texts


def list_images(folder: Path) -> list[Path]:
    """In the folder and those inside it, in natural order."""
    require(folder.is_dir(), f"there is no folder {folder}")
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _IMAGE_SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    require(bool(found), f"{folder} holds no images in {', '.join(_IMAGE_SUFFIXES)} files")
    return sorted(
        found, key=lambda path: ([natural_order(part) for part in path.with_suffix("").parts], path)
    )


def read_image(path: Path) -> Any:
    """Upright, in RGB."""
    from PIL import Image, ImageOps

    with reading(path, Image.DecompressionBombError, SyntaxError), Image.open(path) as image:
        require(
            image.mode[0] not in "IF", f"{path} has over 8 bits a value, which RGB would clip: save it with 8"
        )
        return ImageOps.exif_transpose(image).convert("RGB")

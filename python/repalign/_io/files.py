"""What every reader and writer of files needs."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from repalign._errors import InputError, require


@contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Turns a library's complaint about a file into an InputError that names the file."""
    complaints: tuple[type[Exception], ...] = (OSError, ValueError, *faults)
    try:
        yield
    except InputError:
        raise
    except complaints as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_text(path: Path) -> str:
    with reading(path):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} is not UTF-8 text (see byte {error.start}): save it as UTF-8"
            ) from error
    require("\0" not in text, f"{path} holds zero bytes, as UTF-16 does: save it as UTF-8")
    return text


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    require(
        path.suffix.lower() in suffixes, f"cannot write {path}: its name must end in {' or '.join(suffixes)}"
    )
    require(path.parent.is_dir(), f"cannot write {path}: there is no folder {path.parent}")
    require(not path.is_dir(), f"cannot write {path}: it is a folder")
    require(os.access(path.parent, os.W_OK), f"cannot write {path}: the folder is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{os.urandom(8).hex()}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

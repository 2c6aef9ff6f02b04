"""Write a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skrisk.exceptions import InputError

_TRIAL_BYTES = 8192


def writable_file(path: str | os.PathLike[str]) -> Path:
    """The absolute path, refused early if nothing could be written there."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Name a file in it.")
    if not target.parent.is_dir():
        raise InputError(f"The folder of {str(path)!r} does not exist. Create it first.")
    require_writable(target.parent)
    return target


def require_writable(folder: Path) -> None:
    """Only writing tells: permissions say nothing of a full disk, a quota or a network share."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        raise InputError(
            f"Nothing can be written in the folder '{folder}' ({error.strerror}). Name another."
        ) from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new file's path, with the same suffix; once written, it replaces ``path``."""
    target = writable_file(path)
    draft = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

"""Print to the terminal and write files, so that one failure does not cost the other outputs."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from skrisk._text import writable_file
from skrisk.exceptions import InputError


def say(*lines: str, to: TextIO | None = None) -> None:
    """A reader that has seen enough, such as ``head``, stops the printing but not the work."""
    stream = to or sys.stdout
    try:
        print(*lines, sep="\n", end="\n" if lines else "", file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def tell(options: Namespace, progress: str) -> None:
    if not options.quiet:
        say(progress, to=sys.stderr)


def output_file(path: str | None, flag: str, *endings: str) -> Path | None:
    if path is None:
        return None
    if (target := writable_file(path)).suffix.lower() not in endings:
        raise InputError(f"{flag} must end in {' or '.join(endings)}, and {path!r} does not.")
    return target


def require_distinct(inputs: Iterable[str | None], outputs: Iterable[Path | None]) -> None:
    """Links and letter case can give a file several names, so the files are compared."""
    sources = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output is not None and output.exists() and any(map(output.samefile, sources)):
            raise InputError(
                f"'{output}' is an input, and is never overwritten. Name another file."
            )


def write_all(*outputs: tuple[str, Path | None, Callable[[Path], object]]) -> None:
    """Try each output that has a path, print its title, and then report those that failed."""
    failures = []
    for title, path, write in outputs:
        if path is None:
            continue
        try:
            write(path)
        except (InputError, OSError) as error:
            reason = str(getattr(error, "strerror", None) or error).removesuffix(".")
            failures.append(f"'{path}' was not written. {reason}.")
        else:
            say(f"{title}: {path}")
    if failures:
        raise InputError(" ".join(failures))

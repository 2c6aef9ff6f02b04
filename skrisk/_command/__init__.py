"""The ``skrisk`` command. No other part of the package reads a user's table from a file."""

import io
import sys
from argparse import Namespace
from collections.abc import Sequence

from skrisk._command.flags import parse
from skrisk._command.outputs import say
from skrisk._text import Notes
from skrisk.exceptions import InputError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Bad input ends it with one message and a non-zero status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(parse(sys.argv[1:] if arguments is None else arguments))
    except BrokenPipeError:
        # Nobody reads the progress bar any more.
        say("", to=sys.stderr)
        sys.exit(_PIPE_CLOSED)
    except OSError as error:
        sys.exit(f"skrisk: error: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        # What --help printed is still in the buffer.
        say()


def _run(options: Namespace) -> None:
    # Imported late, so that --help does not wait for scikit-learn.
    from skrisk._command.actions import ACTIONS
    from skrisk._command.remedies import explained, in_flags

    try:
        with (notes := Notes()).catching():
            ACTIONS[options.command](options)
    except InputError as error:
        sys.exit(f"skrisk: error: {explained(error, options.command)}")
    for note in notes:
        say(f"skrisk: warning: {in_flags(note, options.command)}", to=sys.stderr)

"""The ``skrisk`` command. No other part of the package reads a user's table from a file."""

import io
import re
import sys
from collections.abc import Sequence

from skrisk._command.options import FLAGS, parse
from skrisk._command.outputs import say
from skrisk._text import Notes
from skrisk.exceptions import InputError

_INTERRUPTED, _PIPE_CLOSED = 130, 141
# The library's remedies are written for Python.
_REMEDIES = {
    "Drop it or make it the index": "Leave it out with --ignore",
    "drop it or make it the index": "leave it out with --ignore",
    " or, for matched sets, as matched=": "",
    "name it in features": "name it in --features",
    "columns in features": "columns in --features",
    "X lacks": "The file lacks",
    "Pass a frame with": "It needs",
    "or drop it": "or leave it out with --ignore",
    "give the column a categorical dtype": "name the column in --categorical-features",
    "load the file with the right": "use",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Bad input ends it with one message and a non-zero status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        action, options = parse(sys.argv[1:] if arguments is None else arguments)
        # Imported late, so that --help does not wait for scikit-learn.
        from skrisk._command.actions import ACTIONS

        with (notes := Notes()).catching():
            ACTIONS[action](options)
        for note in notes:
            say(f"skrisk: warning: {_in_flags(note)}", to=sys.stderr)
    except InputError as error:
        sys.exit(f"skrisk: error: {_in_flags(str(error))}")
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


def _in_flags(message: str) -> str:
    """Write ``cluster=`` as ``--cluster``, and so on. Quoted names and cells stay as they are."""
    for python, shell in _REMEDIES.items():
        message = message.replace(python, shell)
    message = re.sub(
        r"(?<!\w)missing_codes=\{'([^']*)': \[([^]]*)\]\}",
        lambda x: f"--missing-codes '{x[1]}=" + re.sub("[' ]", "", x[2]) + "'",
        message,
    )

    def as_flag(match: re.Match[str]) -> str:
        name, sign = match[1], match[2]
        if name not in FLAGS or not (sign or "_" in name):
            return match[0]
        return FLAGS[name] + " " * bool(match[3])

    return re.sub(r"(?<!\w)'[^']*'|(?<![-\w])([a-z_]+)(=?)(?=([\w\"'\[{])?)", as_flag, message)

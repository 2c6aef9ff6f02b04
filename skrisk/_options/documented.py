"""The decorator that writes shared options into a signature and its numpydoc docstring."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, cleandoc, signature
from textwrap import fill
from typing import Any, TypeVar, Unpack, cast, get_args, get_origin

_Public = TypeVar("_Public", bound=Callable[..., Any])
_SECTIONS = "Parameters", "Returns", "Attributes", "See Also", "Notes", "References", "Examples"


@dataclass(frozen=True)
class Option:
    """One key of a ``TypedDict`` of options: ``name: Annotated[type, Option(...)]``."""

    takes: str
    meaning: str
    default: object = None

    def entry(self, name: str) -> str:
        default = "optional" if self.default is None else f"default={self.default!r}"
        text = fill(
            self.meaning,
            92,
            initial_indent="    ",
            subsequent_indent="    ",
            break_on_hyphens=False,
        )
        return f"{name} : {self.takes}, {default}".replace("'", '"') + f"\n{text}"


def documented(*shared: str | type | None) -> Callable[[_Public], _Public]:
    """Complete a public function or class from what it shares with others.

    ``**options: Unpack[Group]`` becomes keyword-only parameters in the signature. The function, or
    the class's ``__init__``, is given every one of them, and an unknown keyword is refused.

    A parameter that the docstring leaves out is described by its ``Option``, or else by the first
    of ``shared`` that has it. These are groups of options or numpydoc texts, whose other sections
    are added to the docstring's.
    """

    def complete(public: Any) -> Any:
        is_class = isinstance(public, type)
        function = public.__init__ if is_class else public
        annotations = getattr(function, "__annotations__", {}).values()
        groups = [get_args(x)[0] for x in annotations if get_origin(x) is Unpack]
        if groups and is_class:
            public.__init__ = _with_keywords(function, groups[0])
        elif groups:
            public = _with_keywords(function, groups[0])
        # Python's -OO strips docstrings.
        if public.__doc__:
            texts = [_as_text(x) for x in (public.__doc__, *groups, *shared) if x]
            public.__doc__ = _merged(texts, list(signature(public).parameters))
        return public

    return complete


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of ``options``, such as an estimator's ``vars``, that belong to a group."""
    return {name: options[name] for name in group.__annotations__ if name in options}


def _declarations(group: type) -> Iterator[tuple[str, Any, Option]]:
    for name, annotation in group.__annotations__.items():
        kind, option = get_args(annotation)
        yield name, kind, option


def _with_keywords(function: _Public, group: type) -> _Public:
    declared = signature(function)
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=kind)
        for name, kind, option in _declarations(group)
    ]
    whole = declared.replace(parameters=[*list(declared.parameters.values())[:-1], *shared])
    defaults = {parameter.name: parameter.default for parameter in shared}

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if unknown := [name for name in keywords if name not in whole.parameters]:
            nearest = get_close_matches(unknown[0], list(whole.parameters), 1)
            raise TypeError(
                f"{function.__qualname__}() got an unexpected keyword argument {unknown[0]!r}."
                + (f" Did you mean {nearest[0]!r}?" if nearest else "")
            )
        return function(*arguments, **defaults | keywords)

    checked.__signature__ = whole  # type: ignore[attr-defined]
    return cast(_Public, checked)


def _as_text(source: str | type) -> str:
    if isinstance(source, str):
        return cleandoc(source)
    entries = (option.entry(name) for name, _, option in _declarations(source))
    return "\n".join(["Parameters", "----------", *entries])


def _merged(texts: list[str], parameters: list[str]) -> str:
    sections: dict[str, list[str]] = {title: [] for title in ("", *_SECTIONS)}
    for text in texts:
        parts = ["", *re.split(r"(?m)^([A-Z][\w ]+)\n-{3,}\n", text)]
        for title, body in zip(parts[::2], parts[1::2], strict=True):
            sections.setdefault(title, []).extend(filter(None, [body.strip("\n")]))
    entries: dict[str, str] = {}
    for entry in re.split(r"\n(?=\S)", "\n".join(sections["Parameters"])):
        for name in entry.partition(" :")[0].split(", "):
            entries.setdefault(name.lstrip("*"), entry)
    sections["Parameters"] = list(dict.fromkeys(entries[x] for x in parameters if x in entries))
    paragraphs = sections.pop("")
    for title, bodies in sections.items():
        if bodies:
            paragraphs.append("\n".join([title, "-" * len(title), *bodies]))
    return "\n\n".join(paragraphs)

"""Words for yes and no, for the steps of a scale, and for an answer that is not known."""

import re
from collections.abc import Sequence

# (absent, present)
_PAIRS = (
    *(("0", "1"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("off", "on")),
    *(("negative", "positive"), ("neg", "pos"), ("-", "+"), ("absent", "present")),
    *(("never", "ever"), ("without", "with"), ("no", "has"), ("no", "any"), ("none", "any")),
    *(("none", "some"), ("nein", "ja"), ("nee", "ja"), ("nej", "ja"), ("nei", "ja")),
    *(("non", "oui"), ("no", "si"), ("no", "sí"), ("no", "sì"), ("não", "sim"), ("nie", "tak")),
    *(("-ve", "+ve"), ("seronegative", "seropositive"), ("normal", "abnormal")),
    *(("нет", "да"), ("否", "是"), ("いいえ", "はい")),
)
# Each scale's steps from the lowest, with the words for one step between bars.
_SCALES = [
    [re.compile(rf"(?<![^ ])({step})(?![^ ])") for step in scale.split(" < ")]
    for scale in (
        "never|non|no|none < former|formerly|ex|past|previous|quit < current|currently|smokes",
        "none|no|absent|normal < minimal|trace < slight < mild < moderate < marked|severe"
        " < very severe < critical",
        "none|no|non|never < very low < low|light < medium|mid|middle|moderate|intermediate|average"
        " < high|heavy < very high|very heavy",
        "never < rarely|seldom < occasionally|sometimes < often|frequently < usually < always",
        "never|none < rarely < yearly < monthly < weekly < daily",
        "very poor < poor < fair < good < very good < excellent",
        "0 < i < ii < iii < iv < v",
    )
]
# What the other levels of a factor are compared with.
_UNEXPOSED = re.compile(
    r"(no|none|never|placebo|controls?|sham|untreated|unexposed|usual care|standard care)( .*)?"
)
_NEGATIONS = frozenset({"no", "not", "non", "never", "without", "un"})
# Written as one word, the denial of a state; "unstable" or "unhealthy" is a state itself.
_DENIED = re.compile(
    r"non(?=[a-z]{4})|un(?=checked|ticked|marked|selected|exposed|treated|affected|infected"
    r"|vaccinated|diagnosed|detected|insured|immuni[sz]ed|screened|tested|medicated|impaired"
    r"|injured|mutated|methylated|supplemented)"
)
# Where one of these is denied, it is the denial that marks a case.
_WELL = re.compile(r"censor|alive|living|surviv|health|normal|free|control|well")
_WORD = re.compile(r"[+-]ve\b|[^\W_]+(?:\.\d+)?|[+-]$")
# Signs, bounds and ranges are part of the value: -1, <1 and 0-1 are not 1.
_FIGURE = re.compile(r"[-\u2212<>] ?[\d.]+|[\d.]+ ?[-\u2013/] ?[\d.]+")
_UNKNOWN = re.compile(
    r"(patient |participant )?"
    r"(unk(nown)?|refus(ed|al)|declined|missing( value)?|unspecified|undetermined|indeterminate"
    r"|unsure|dk|blank|no (answer|response|data|information)|(do not|don t|dont) know( not sure)?"
    r"|not (known|sure|stated|reported|recorded|available|applicable|specified|answered|asked"
    r"|ascertained|assessed|done|measured|given|provided|collected|documented|disclosed)"
    r"|(prefer(s|red)? not|choose not|refuse[sd]?|decline[sd]?) to "
    r"(say|answer|state|disclose|respond|specify))"
)
_ALTERNATIVES = re.compile(r"/|,| or ")
# Among levels in words, a number such as these is a code whose label was lost.
_CODE = re.compile(r"-[1-9]|-?(9+[6-9]|77+|88+)")
#: Text that stands for a missing value, and not for a level.
MISSING_MARKS = frozenset(
    {"n/a", "n.a.", "n.a", "na", "nan", "<na>", "null", "\\n", "?", "??", "???", ".", "..", "..."}
    | {"-", "--", "---", "\u2013", "\u2014", "#n/a", "#null!", "#value!", "#div/0!", "#ref!"}
)


def _words(label: str) -> list[str]:
    text = label.casefold().removesuffix(".0")
    if _FIGURE.fullmatch(text):
        return [text]
    words = _WORD.findall(text)
    # Questionnaires number their answers: "2. No".
    return words[1:] if len(words) > 1 and words[0].isdigit() else words


def missing_marks(levels: Sequence[str]) -> list[str]:
    marks = [level for level in levels if level.casefold() in MISSING_MARKS]
    numbered = [level for level in levels if any(map(str.isdigit, level))]
    if len(levels) - len(numbered) > 1 and all(map(_CODE.fullmatch, numbered)):
        marks += numbered
    return [mark for mark in marks if mark not in ("-", "--", "---") or "+" not in levels]


def unknown_levels(levels: Sequence[str]) -> list[str]:
    """The levels that say that nobody knows."""
    said = [level for level in levels if len(level) < 60 and _says_unknown(level.casefold())]
    return [*said, *missing_marks(levels)]


def _says_unknown(label: str) -> bool:
    """Also where several such answers are pooled: "Don't know/Refused"."""
    parts = [part for part in _ALTERNATIVES.split(label) if part.strip() not in MISSING_MARKS]
    return bool(parts) and all(_UNKNOWN.fullmatch(" ".join(_words(part))) for part in parts)


def plain_state(label: str) -> int | None:
    """0 or 1 for a word that means no or yes by itself, else None."""
    words = _words(label)
    if len(words) == 1 and words[0] not in ("f", "t", "has", "with", "without"):
        for pair in _PAIRS:
            if words[0] in pair:
                return pair.index(words[0])
    return 0 if len(words) == 1 and _DENIED.match(words[0]) else None


def denies(absent: str, present: str) -> bool:
    """Whether the first label says that the state of the second is absent."""
    first, second = _words(absent), _words(present)
    if not (first and second):
        return False
    if (first[0], second[0]) == ("no", "yes"):
        return True
    if len(first) == len(second):
        different = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
        if len(different) != 1:
            return False
        word, other = different[0]
        # "Type 0" does not deny "type 1", nor "group N" "group Y".
        is_pair = different[0] in _PAIRS and (len(first) == 1 or len(word) > 1 or word == "-")
        return is_pair or (bool(_DENIED.match(word)) and _DENIED.sub("", word, 1) == other)
    return [word for word in first if word not in _NEGATIONS] == second


def absent_level(levels: Sequence[str]) -> str | None:
    """The level that says no, where a few levels answer a question of yes or no."""
    if len(levels) > 8:
        return None
    absent = [level for level in levels if any(denies(level, other) for other in levels)]
    absent = absent or [x for x in levels if _UNEXPOSED.fullmatch(" ".join(_words(x)))]
    if not absent and len(levels) == 2:
        absent = [level for level in levels if _words(level)[:1] == ["not"]]
    return absent[0] if len(absent) == 1 else None


def scale_order(levels: Sequence[str]) -> list[str] | None:
    """From the lowest, if each level names its own step of one scale: never, former, current."""
    if not 2 <= len(levels) <= 8:
        return None
    texts = [" ".join(_words(level)) for level in levels]
    for scale in _SCALES:
        steps = [_step(text, scale) for text in texts]
        if -1 not in steps and len(set(steps)) == len(steps):
            return [level for _, level in sorted(zip(steps, levels, strict=True))]
    return None


def _step(text: str, scale: Sequence[re.Pattern[str]]) -> int:
    """The step that is named first, so that "very low" is not "low"; -1 for none."""
    found = ((x.start(), step) for step, words in enumerate(scale) if (x := words.search(text)))
    return min(found, default=(0, -1))[1]


def evident_states(labels: Sequence[str]) -> list[int] | None:
    """Per value of an outcome, 1 for the event and 0 for its absence, if there is no doubt."""
    distinct = list(dict.fromkeys(label.casefold().removesuffix(".0") for label in labels))
    if len(distinct) == 1:
        return None if (state := plain_state(distinct[0])) is None else [state] * len(labels)
    if len(distinct) != 2 or any(map(_WELL.search, distinct)):
        return None if distinct else []
    for absent, present in distinct, distinct[::-1]:
        if denies(absent, present):
            return [int(label.casefold().removesuffix(".0") == present) for label in labels]
    return None

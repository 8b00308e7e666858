"""Reading an SQL condition just far enough to tell which parts of it need no scan of the metadata.

Whatever is not recognised here is left to DuckDB, whole.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)(?![\w.])
      | (?P<name>[a-z_]\w*+(?!['&$])|"(?:[^"]|"")+")
      | (?P<text>'(?:[^']|'')*')
      | (?P<sign><=|>=|<>|!=|::|[<>=(),])
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "between", "like", "ilike", "true", "false"}
_TYPES = {"varchar", "date"}
# The types that float64 holds in their own order. A whole constant of 15 digits is exact beside any of them.
_SORTABLE = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|DOUBLE")
_WHOLE = re.compile(r"-?\d{1,15}")


class Limit(NamedTuple):
    """`column sign number`"""

    column: str
    sign: str
    number: float
    exact: bool  # or else DuckDB may round the number to another float than Python does


class Part(NamedTuple):
    """One of the conditions that AND joins."""

    text: str
    limits: tuple[Limit, ...]  # what it amounts to, if it is a range of one numeric column


class _Token(NamedTuple):
    kind: str  # column, number or text, or the keyword or sign itself
    value: str
    start: int
    end: int


def folded(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


def steady_parts(condition: str, types: Mapping[str, str]) -> list[Part] | None:
    """None unless the condition holds only columns and constants, so that the same rows always meet it.

    `types` has each column's type under its folded name.
    """
    tokens = _tokens(condition.rstrip(), types)
    runs = _joined_by_and(tokens) if tokens else None
    if not runs or not all(runs):
        return None
    return [Part(condition[run[0].start : run[-1].end].strip(), _limits(run, types)) for run in runs]


def _tokens(condition: str, types: Mapping[str, str]) -> list[_Token] | None:
    tokens: list[_Token] = []
    while (start := tokens[-1].end if tokens else 0) < len(condition):
        if not (match := _TOKEN.match(condition, start)):
            return None
        kind = str(match.lastgroup)
        value = folded(match[kind])
        name = value[1:-1].replace('""', '"') if value[0] == '"' else value
        if kind == "sign" or value in _KEYWORDS:
            kind = value
        elif kind == "name" and name in types:
            if "TIME ZONE" in types[name]:  # compared by the connection's own zone
                return None
            kind, value = "column", name
        elif kind == "name" and value not in _TYPES:
            return None
        if kind == "(" and tokens and tokens[-1].kind in ("column", "name"):  # a function's call
            return None
        tokens.append(_Token(kind, value, start, match.end()))
    return tokens


def _joined_by_and(tokens: list[_Token]) -> list[list[_Token]] | None:
    runs: list[list[_Token]] = [[]]
    depth = open_betweens = 0
    either = False
    for token in tokens:
        depth += (token.kind == "(") - (token.kind == ")")
        if depth < 0:
            return None
        if depth == 0 and token.kind == "and" and not open_betweens:
            runs.append([])
            continue
        if depth == 0:
            open_betweens += (token.kind == "between") - (token.kind == "and")
            either |= token.kind == "or"
        runs[-1].append(token)
    return [tokens] if either else runs


def _limits(run: list[_Token], types: Mapping[str, str]) -> tuple[Limit, ...]:
    match [token.kind for token in run]:
        case ["column", "<" | "<=" | "=" | ">=" | ">" as sign, "number"]:
            ends = [(sign, run[2].value)]
        case ["column", "between", "number", "and", "number"]:
            ends = [(">=", run[2].value), ("<=", run[4].value)]
        case _:
            return ()
    column = run[0].value
    if not _SORTABLE.fullmatch(types[column]):
        return ()
    return tuple(Limit(column, sign, float(text), bool(_WHOLE.fullmatch(text))) for sign, text in ends)

"""What can be told about SQL without running it."""

import re

import duckdb
from duckdb import Statement

_CHANGES = {"ALTER", "CREATE", "DELETE", "DROP", "INSERT", "MERGE", "TRUNCATE", "UPDATE"}
_NEVER_WRITE = {"EXECUTE", "EXPORT", "LOAD", "SELECT", "SET", "TRANSACTION", "VARIABLE_SET"}
_WRAPPERS = {"EXPLAIN", "MULTI", "PREPARE"}  # MULTI is a PIVOT, alone or inside another statement


def split(text: str) -> list[Statement]:
    text.encode()  # DuckDB answers undecodable bytes with a TypeError; this raises a UnicodeError
    return duckdb.extract_statements(text)


def is_complete(text: str) -> bool:
    """Whether `text` is blank, or ends with a semicolon outside any string or comment."""
    tokens = _tokens(text)
    return not tokens or tokens[-1] == ";"


def needs_writing(statement: Statement) -> bool:
    """Whether the file must be open for writing. In doubt, it must."""
    kind, words = statement.type.name, _tokens(statement.query)
    if kind in _NEVER_WRITE:
        return False
    if kind in ("CALL", "PRAGMA"):
        return words[0] not in ("CALL", "PRAGMA")  # CHECKPOINT and IMPORT DATABASE parse as these
    if kind == "COPY":
        return "TO" not in words
    if words[0] == "CREATE":
        return not {"TEMP", "TEMPORARY"} & set(words[1:4] if words[1] == "OR" else words[1:2])
    if kind in _WRAPPERS:
        return not _CHANGES.isdisjoint(words)
    return True


def leaves_state(statement: Statement) -> bool:
    """Whether reopening the file would undo it, as for a setting or a temporary table."""
    return statement.type.name not in ("COPY", "EXPLAIN", "EXPORT", "SELECT")


def _tokens(text: str) -> list[str]:
    """Each token but the comments, in capitals: a whole word, or else its first character."""
    raw = text.encode(errors="replace")  # DuckDB counts in bytes
    word = re.compile(rb"\w+|.", re.DOTALL)
    starts = [start for start, kind in duckdb.tokenize(raw.decode()) if kind.name != "comment"]
    return [
        found[0].decode(errors="replace").upper() for start in starts if (found := word.match(raw, start))
    ]

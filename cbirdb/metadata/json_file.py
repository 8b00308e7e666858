"""JSON and JSON Lines as a table of text."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from cbirdb.errors import CbirError
from cbirdb.metadata.cells import text_table


def read_json(path: Path) -> pa.Table:
    records = _records(list(_documents(path.read_text(encoding="utf-8-sig"))))
    if records is None:
        raise CbirError(
            f'{path.name} does not hold a list of records: write [{{"image": "a.jpg", "dx": "mel"}}, ...], '
            "or in pandas use to_json(orient='records')."
        )
    rows = [dict(_flattened(record)) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return text_table(names, [_column([row.get(name) for row in rows]) for name in names])


def _documents(text: str) -> Iterator[Any]:
    """One for JSON, and one for each line of JSON Lines."""
    decoder, place = json.JSONDecoder(), 0
    while place < len(text):
        if text[place].isspace():
            place += 1
        else:
            document, place = decoder.raw_decode(text, place)
            yield document


def _records(documents: list[Any]) -> list[dict[str, Any]] | None:
    if len(documents) != 1:
        return documents if _are_records(documents) else None
    [whole] = documents
    if not isinstance(whole, dict):
        return whole if _are_records(whole) else None
    if lists := [value for value in whole.values() if value and _are_records(value)]:
        return lists[0] if len(lists) == 1 else None
    if all(isinstance(value, dict | list) for value in whole.values()):  # columns, or records by name
        return None
    return documents


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(record, dict) for record in value)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _column(values: list[Any]) -> pa.Array:
    if not any(isinstance(value, list) for value in values):
        return pa.array(map(_text, values), pa.string())
    lists = (value if isinstance(value, list | None) else [value] for value in values)
    return pa.array((value and list(map(_text, value)) for value in lists), pa.list_(pa.string()))


def _text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)

"""A search written out as SQL, for someone to paste into `cbirdb sql`."""

from collections.abc import Mapping
from typing import Any

from cbirdb.results import PLAUSIBLE
from cbirdb.sqltext import literal


def search_statement(query: int | str, options: Mapping[str, Any], by_diagnosis: bool) -> str:
    """`options` are those of Collection.search, with file names for pictures."""
    given = {name: value for name, value in options.items() if value}
    where = given.pop("where", None)
    arguments = [_constant(query), *(f"{name} := {_constant(value)}" for name, value in given.items())]
    call = ", ".join(arguments)
    if where:
        call += f",\n    among := (SELECT list(cbir_id) FROM cbir_metadata WHERE {where})"
    lines = []
    if isinstance(query, str):
        lines.append("-- The picture is not stored: run this in its folder, or give its whole path.")
    if "mask" in given:
        lines.append("-- Save the outline under the mask's name, as a PNG in which the lesion is white.")
    if not by_diagnosis:
        lines += [
            f"SELECT * FROM cbir_search({call})",
            "JOIN cbir_metadata USING (cbir_id)",
            "ORDER BY rank;",
        ]
    else:
        lines += [
            "SELECT * FROM (",
            "  SELECT label AS cbir_diagnosis, share AS cbir_share, * EXCLUDE (label, share)",
            f"  FROM cbir_diagnoses({call})",
            f"  QUALIFY share >= least({PLAUSIBLE}, max(share) OVER ())",
            ") JOIN cbir_metadata USING (cbir_id)",
            "ORDER BY cbir_share DESC, cbir_diagnosis, rank;",
        ]
    return "\n".join(lines)


def _constant(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_constant, value))}]"
    return literal(value) if isinstance(value, str) else repr(value).lower().removesuffix(".0")

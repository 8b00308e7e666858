"""SQL as text: the scripts under sql/, and safe quoting."""

from functools import cache
from importlib.resources import files


@cache
def script(name: str) -> str:
    """The text of `name`.sql."""
    return files("cbirdb.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


def identifier(name: str) -> str:
    """`name`, quoted so that it stays a name whatever it holds."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text` as a string constant, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"

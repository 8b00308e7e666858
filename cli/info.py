"""`cbirdb info`: what a collection holds."""

from .opening import existing
from .options import Database, RowFormat
from .rows import Format, print_rows


def info(database: Database, form: RowFormat = Format.table) -> None:
    """Show what the collection holds."""
    with existing(database) as images:
        facts = images.info()
    if form is Format.table:
        print_rows(["name", "value"], facts.items(), form)
    else:
        print_rows(list(facts), [list(facts.values())], form)

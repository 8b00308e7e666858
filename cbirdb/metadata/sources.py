"""The attached tables. Each is stored as given, in a table of its own, and described in one setting."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from cbirdb.metadata.table import title
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

SETTING = "metadata_sources"
IMAGE, COLUMN = "image", "column"


@dataclass
class Source:
    number: int  # a higher one corrects a lower one
    title: str
    columns: list[str]
    fingerprint: str
    key: str | None = None
    matches: str | None = None  # IMAGE names, the same COLUMN of another table, or None while undecided

    @property
    def table(self) -> str:
        return f"cbir_metadata_{self.number}"

    @property
    def key_text(self) -> str:
        """SQL for a row's key."""
        return as_text(identifier(self.key)) if self.key else "NULL::VARCHAR"


def as_text(value: str) -> str:
    """SQL for a value as an id or a label. pandas turns 7 into 7.0 when another row has none."""
    return (
        f"nullif(CASE WHEN typeof({value}) IN ('FLOAT', 'DOUBLE') "
        f"THEN regexp_replace({value}::VARCHAR, '[.]0$|^-?nan$', '') ELSE trim({value}::VARCHAR) END, '')"
    )


def load(db: Database) -> list[Source]:
    return [Source(**fields) for fields in db.setting(SETTING, [])]


def save(db: Database, sources: list[Source]) -> None:
    db.remember(SETTING, [asdict(source) for source in sources])


def numbered(table: pa.Table) -> pa.Table:
    return table.add_column(0, "cbir_row", pa.array(np.arange(1, table.num_rows + 1)))


def describe(db: Database, table: pa.Table, number: int) -> Source:
    with db.lend(numbered(table)) as rows:
        fingerprint = db.value(f"SELECT bit_xor(md5_number({rows}::VARCHAR))::VARCHAR FROM {rows}")
    return Source(number, title(table), table.column_names, fingerprint)


def store(db: Database, source: Source, rows: pa.Table) -> None:
    with db.lend(rows) as lent:
        db.rows(f"CREATE OR REPLACE TABLE {source.table} AS FROM {lent}")


def _layout(source: Source) -> tuple[str, set[str]]:
    return (source.key or "").lower(), set(map(str.lower, source.columns))


def supersede(db: Database, sources: list[Source], new: Source) -> None:
    """A new edition of a table replaces the rows that it repeats, so that it can also empty a cell."""
    for old in sources[:]:
        if old is new or _layout(old) != _layout(new):
            continue
        if new.key:
            db.rows(
                f"DELETE FROM {old.table} WHERE {old.key_text} IN (SELECT {new.key_text} FROM {new.table})"
            )
        if not db.value(f"SELECT count(*) FROM {old.table}"):
            db.rows(f"DROP TABLE {old.table}")
            db.rows("DELETE FROM cbir_metadata_links WHERE source = ?", [old.number])
            sources.remove(old)

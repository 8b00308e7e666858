"""Tie the rows of an attached table to images. The matching itself is in sql/metadata_*.sql."""

from cbirdb.metadata.merge import all_columns, merged
from cbirdb.metadata.own import joined_column
from cbirdb.metadata.sources import COLUMN, IMAGE, Source, as_text
from cbirdb.metadata.table import find_column
from cbirdb.sqltext import identifier, script
from cbirdb.store.database import Database

# Only these are cut off a name, because stems and DICOM ids have dots of their own.
EXTENSION = (
    r"(?i)(\.(jpe?g|jpe|jfif|png|tiff?|bmp|gif|webp|hei[cf]|avif|jp2|j2k|p[bgp]m"
    r"|dcm|dicom|ima|svs|ndpi|scn|mrxs|bif))+$"
)


def name_fits(keys: str) -> str:
    """A query for the files that each of `keys`, a query for (cbir_row, given), could name."""
    return script("metadata_names").format(keys=keys, extension=EXTENSION)


def reachable(db: Database, source: Source, linked: list[Source]) -> bool:
    """Whether its key leads to images, by their names or through what is known of them."""
    if source.matches == COLUMN:
        return bool(find_column(joined_column(source.key or ""), all_columns(db, linked)))
    return source.matches == IMAGE


def links(db: Database, source: Source, linked: list[Source]) -> str:
    """A query for the (cbir_row, cbir_id, clash) of a source whose key is decided, given those `linked`."""
    assert source.key
    keys = f"SELECT cbir_row, {source.key_text} AS given FROM {source.table}"
    if source.matches == IMAGE:
        fits = script("metadata_by_image").format(fits=name_fits(keys), source=source.number)
    else:
        column = joined_column(source.key)
        fits = (
            f"SELECT cbir_row, cbir_id, NULL::VARCHAR AS path, NULL::VARCHAR AS clash FROM ({keys}) k "
            f"JOIN ({merged(db, linked, [column])}) m "
            f"ON lower(k.given) = lower({as_text('m.' + identifier(column))})"
        )
    values = ", ".join(["0", *(identifier(column) for column in source.columns if column != source.key)])
    return script("metadata_links").format(fits=fits, table=source.table, values=values)


def link(db: Database, source: Source, linked: list[Source]) -> None:
    # Read first, because the query looks at the links that it replaces.
    found = db.arrow(f"SELECT {source.number} AS source, * FROM ({links(db, source, linked)})")
    db.rows("DELETE FROM cbir_metadata_links WHERE source = ?", [source.number])
    db.insert("cbir_metadata_links", found)

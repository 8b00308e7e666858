"""What matched and what did not, in numbers and in sentences."""

from dataclasses import dataclass

from cbirdb.metadata.sources import Source
from cbirdb.metadata.table import RENAMED_PREFIX, stored_name
from cbirdb.store.database import Database

EXAMPLES = 3
# The values of cbir_metadata_links.clash.
SEVERAL_IMAGES, SEVERAL_ROWS, COPIES = "several images", "several rows", "copies"
ADVICE = {
    SEVERAL_IMAGES: "Put enough of the folder in the key to tell them apart, or remove one of the images.",
    SEVERAL_ROWS: "Keep one row for each key; several labels go in one cell, as in 'a|b'.",
    COPIES: "These files are copies of one image: make their rows agree, or keep one row.",
}


@dataclass(frozen=True)
class MetadataReport:
    key: str | None  # of the newest table; None until images settle it
    matched_images: int
    unmatched_rows: int
    unmatched_images: int
    row_examples: tuple[str, ...] = ()  # keys
    image_examples: tuple[str, ...] = ()  # paths
    problems: tuple[str, ...] = ()  # clashes, tables that have no key, and numbers kept as text
    renamed: tuple[str, ...] = ()  # columns, by their names in cbir_metadata
    totals: str = ""  # of labels and cases, where no table was given

    def __str__(self) -> str:
        if self.totals:
            lines = [self.totals]
        elif self.matched_images or self.unmatched_images:
            by = f" by {self.key}" if self.key else ""
            lines = [f"Matched metadata to {how_many(self.matched_images, 'image')}{by}."]
            if self.unmatched_rows:
                lines.append(
                    f"No image for {how_many(self.unmatched_rows, 'row')}{_like(self.row_examples)}."
                )
            if self.unmatched_images:
                lines.append(
                    f"No row for {how_many(self.unmatched_images, 'image')}{_like(self.image_examples)}."
                )
        else:
            lines = [
                f"Stored {how_many(self.unmatched_rows, 'row')} of metadata, to match when images arrive."
            ]
        lines += [
            f"The column {name.removeprefix(RENAMED_PREFIX)} is kept as {name}." for name in self.renamed
        ]
        return "\n".join([*lines, *self.problems])


def summarise(db: Database, sources: list[Source], problems: list[str]) -> MetadataReport:
    numbers = ", ".join(str(source.number) for source in sources)
    used = f"(FROM cbir_metadata_links WHERE source IN ({numbers}) AND clash IS NULL)"
    rows = " UNION ALL ".join(
        f"SELECT {source.number} AS source, cbir_row, {source.key_text} AS given FROM {source.table}"
        for source in sources
    )
    [(lone_rows, keys)] = db.rows(
        f"SELECT count(*), min(given, {EXAMPLES}) FROM ({rows}) ANTI JOIN {used} USING (source, cbir_row)"
    )
    [(lone_images, paths)] = db.rows(
        f"SELECT count(*), min(path, {EXAMPLES}) FROM cbir_items ANTI JOIN {used} USING (cbir_id)"
    )
    clashes = [clash(db, source, kind) for source in sources for kind in ADVICE]
    return MetadataReport(
        key=sources[-1].key,
        matched_images=db.count("cbir_items") - lone_images,
        unmatched_rows=lone_rows,
        unmatched_images=lone_images,
        row_examples=tuple(keys or ()),
        image_examples=tuple(dict.fromkeys(paths or ())),
        problems=(*problems, *filter(None, clashes)),
        renamed=tuple(name for name in sources[-1].columns if _was_renamed(name)),
    )


def without_table(db: Database, problems: list[str]) -> MetadataReport:
    images = db.count("cbir_items")
    [(labelled, labels)] = db.rows("SELECT count(DISTINCT cbir_id), count(DISTINCT label) FROM cbir_labels")
    [(placed, cases)] = db.rows("SELECT count(*), count(DISTINCT cbir_case) FROM cbir_cases")
    totals = (
        f"Of {how_many(images, 'image')}, {labelled:,} have a label ({how_many(labels, 'label')} in all) "
        f"and {placed:,} have a case ({how_many(cases, 'case')} in all)."
    )
    return MetadataReport(None, 0, 0, 0, problems=tuple(problems), totals=totals)


def clash(db: Database, source: Source, kind: str) -> str | None:
    """A message that names the first clash of this kind, if there is one."""
    mine = f"FROM cbir_metadata_links WHERE source = {source.number}"
    count, row, image = db.rows(
        f"SELECT count(DISTINCT cbir_row), min(cbir_row), arg_min(cbir_id, cbir_row) {mine} AND clash = ?",
        [kind],
    )[0]
    if not count:
        return None
    involved = f"cbir_row = {row}" if kind == SEVERAL_IMAGES else f"cbir_id = {image}"
    [(keys, rows, paths)] = db.rows(
        f"SELECT list(DISTINCT given), list(DISTINCT cbir_row), list(DISTINCT path) "
        f"FROM ({mine} AND {involved}) "
        f"JOIN (SELECT cbir_row, {source.key_text} AS given FROM {source.table}) USING (cbir_row) "
        "JOIN cbir_items USING (cbir_id)"
    )
    if kind == SEVERAL_IMAGES:
        what = f"{source.key} {keys[0]!r} fits {len(paths):,} images ({_few(paths)})"
    else:
        what = f"rows {_few(rows)} ({source.key} {_few(keys)}) differ, and fit the same image ({_few(paths)})"
    return f"{source.title} has a clash in {how_many(count, 'row')}: {what}.\n  {ADVICE[kind]}"


def _was_renamed(column: str) -> bool:
    return column.startswith(RENAMED_PREFIX) and stored_name(column.removeprefix(RENAMED_PREFIX)) == column


def how_many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _few(values: list[str] | list[int]) -> str:
    return ", ".join(map(repr, sorted(values)[:EXAMPLES]))


def _like(examples: tuple[str, ...]) -> str:
    return f", such as {_few(list(examples))}" if examples else ""

"""What the commands with --sheet share."""

from pathlib import Path
from typing import TYPE_CHECKING

from cbirdb.errors import CbirError

from .messages import say
from .rows import Format, print_arrow

if TYPE_CHECKING:
    from cbirdb.cleaning.audit import Audit
    from cbirdb.cleaning.duplicates import Duplicates
    from cbirdb.output.sheet import Block

# The most pixels that each format takes on a side. A PDF holds the sheet as a JPEG.
TALLEST = {".png": 2**31 - 1, ".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383, ".pdf": 65_500}


def check_sheet(sheet: Path, inputs: list[Path]) -> None:
    if sheet.suffix.lower() not in TALLEST:
        raise CbirError(f"--sheet cannot write {sheet}: end the name in one of {', '.join(TALLEST)}.")
    if not sheet.parent.is_dir():
        raise CbirError(f"--sheet cannot write {sheet}: create the folder {sheet.parent} first.")
    if sheet.exists() and any(path.exists() and sheet.samefile(path) for path in inputs):
        raise CbirError(f"--sheet would overwrite {sheet}, which this command reads: choose another name.")


def write_sheet(sheet: Path, blocks: "list[Block]") -> None:
    from cbirdb.output.sheet import draw_sheet  # slow to import

    drawn = draw_sheet(blocks)
    if drawn.height > TALLEST[sheet.suffix.lower()]:
        raise CbirError(f"the sheet is too tall for {sheet}: end the name in .png, or draw fewer results.")
    drawn.save(sheet)


def show_report(found: "Audit | Duplicates", sheet: Path | None, form: Format) -> None:
    if sheet:
        write_sheet(sheet, found.blocks())
    print_arrow(found.to_arrow(), form)
    say(found)
    if sheet:
        say(f"Wrote {sheet}.")

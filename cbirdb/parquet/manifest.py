"""The file that makes a folder an export, and says which Parquet files belong to it."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from cbirdb.errors import CbirError
from cbirdb.store.database import FORMAT_VERSION

MANIFEST, FORMAT = "manifest.json", "cbirdb-export"
GENERATION = re.compile(r"cbir-export-[0-9a-f]{16}")
TABLE = re.compile(r"cbir_[a-z0-9_]+")


@dataclass(frozen=True)
class Manifest:
    """It holds no file names: they follow from the numbers, so a forged one cannot point elsewhere."""

    generation: str  # the subfolder, which is new with every export
    shards: list[list[int]]  # each one's lowest and highest cbir_id
    tables: dict[str, list[list[int]]]  # for each shard, the bytes of each part; a whole table has one list
    format: str = FORMAT
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        lists = [*self.shards, *(sizes for shards in self.tables.values() for sizes in shards)]
        if not (
            GENERATION.fullmatch(self.generation)
            and all(TABLE.fullmatch(table) and shards for table, shards in self.tables.items())
            and all(numbers and all(type(number) is int for number in numbers) for numbers in lists)
        ):
            raise ValueError

    def files(self, folder: Path, table: str, shard: int | None = None) -> list[Path]:
        """A table's files, or one shard's, once they are seen to be whole."""
        if table not in self.tables:
            raise damaged(folder, f"it lacks the table {table}")
        sizes = {
            part_file(folder / self.generation, table, number, part): size
            for number, parts in enumerate(self.tables[table])
            for part, size in enumerate(parts)
            if shard in (None, number) or len(self.tables[table]) == 1
        }
        for file, size in sizes.items():
            if not file.is_file() or file.stat().st_size != size:
                raise damaged(folder, f"{file.relative_to(folder)} is missing or has another size")
        return list(sizes)

    def text(self) -> str:
        return json.dumps(asdict(self))


def part_file(generation: Path, table: str, shard: int, part: int) -> Path:
    return generation / table / f"{shard:04}-{part:05}.parquet"


def pivots_file(generation: Path, table: str) -> Path:
    """The table's rows for the pivots, which every shard needs."""
    return generation / "pivots" / f"{table}.parquet"


def damaged(folder: Path, fault: str) -> CbirError:
    return CbirError(f"the export in {folder} cannot be used, as {fault}: copy it again, or export again.")


def is_export(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT)
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        return False


def read_manifest(folder: Path) -> Manifest:
    if not is_export(folder):
        raise CbirError(
            f"{folder} is not an export, as it has no {MANIFEST} of cbirdb's: "
            "name a folder that `cbirdb export` wrote. The database comes before other files."
        )
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise CbirError(f"{folder} has a newer format than this cbirdb reads: upgrade cbirdb.")
        return Manifest(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged(folder, f"its {MANIFEST} is not valid") from error

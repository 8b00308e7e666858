"""What is shown of each image. It is held in memory, so that no search waits for a table to be read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from cbirdb.arrays import Ids
from cbirdb.browse.columns import kind_of, plain_value
from cbirdb.errors import CbirError
from cbirdb.sqltext import identifier
from cbirdb.store.database import Database

Card = dict[str, Any]


class UnknownImage(CbirError):
    def __init__(self, image: int) -> None:
        super().__init__(f"there is no image with cbir_id {image}.")


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _as_plain(name: str, sql_type: str) -> str:
    if sql_type in ("BOOLEAN", "DOUBLE") or (kind_of(sql_type) == "number" and "INT" in sql_type):
        return identifier(name) + "::VARCHAR" * ("HUGE" in sql_type)
    return f"{identifier(name)}::VARCHAR" + "::DOUBLE" * (kind_of(sql_type) == "number")


class Cards:
    def __init__(self, db: Database, types: Mapping[str, str], case_column: str | None) -> None:
        self._names, self._case_column = list(types), case_column
        values = "".join(f", {_as_plain(*column)}" for column in types.items())
        self._table = db.arrow(
            f"SELECT cbir_id, parse_filename(path), cbir_labels, cbir_case{values} "
            "FROM cbir_images LEFT JOIN cbir_metadata USING (cbir_id) LEFT JOIN "
            "(SELECT cbir_id, list_sort(list(label)) AS cbir_labels FROM cbir_labels GROUP BY 1) "
            "USING (cbir_id) ORDER BY cbir_id"
        ).combine_chunks()
        self.ids: Ids = self._table.column(0).to_numpy()

    def with_label(self, label: str) -> Ids:
        labels = self._table.column(2)
        places = pc.list_parent_indices(labels).filter(pc.equal(pc.list_flatten(labels), label))
        return self.ids[np.asarray(places, np.int64)]

    def places(self, ids: Sequence[int]) -> Ids:
        places = np.searchsorted(self.ids, ids)
        for image, place in zip(ids, places, strict=True):
            if place == len(self.ids) or self.ids[place] != image:
                raise UnknownImage(image)
        return places

    def of(self, ids: Sequence[int]) -> list[Card]:
        columns = (column.to_pylist() for column in self._table.take(self.places(ids)).columns)
        return [self._card(*row) for row in zip(*columns, strict=True)]

    def _card(
        self, image: int, name: str, labels: list[str] | None, case: str | None, *values: object
    ) -> Card:
        metadata = dict(zip(self._names, map(plain_value, values), strict=True))
        if case and not str(metadata.get(self._case_column or "") or "").strip():
            case = file_name(case)  # the case of a tile or a frame is then its file's path
        return {"cbir_id": image, "name": name, "labels": labels or [], "case": case, "metadata": metadata}

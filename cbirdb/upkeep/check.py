"""Verifying a collection stage by stage, repairing what is derived, and reporting on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from cbirdb.progress import Progress, silent
from cbirdb.search.searcher import Searcher
from cbirdb.store.database import Database
from cbirdb.upkeep.check_derived import stale_metadata, undescribed_images, wrong_derived_vectors
from cbirdb.upkeep.check_index import wrong_cache, wrong_index
from cbirdb.upkeep.check_tables import missing_tables, stray_rows
from cbirdb.upkeep.faults import Fault, discard_cache
from cbirdb.upkeep.removal import finish_removal, is_pending

REPAIRED, REPAIRABLE, DAMAGED = "repaired", "repairable", "damaged"


class Finding(NamedTuple):
    subject: str
    problem: str
    state: str


@dataclass(frozen=True)
class CheckReport:
    findings: list[Finding]
    complete: bool  # whether every stage ran; a later one needs the rows to be sound

    @property
    def ok(self) -> bool:
        return all(finding.state == REPAIRED for finding in self.findings)

    def to_arrow(self) -> pa.Table:
        schema = pa.schema([(name, pa.string()) for name in Finding._fields])
        return pa.Table.from_pylist([finding._asdict() for finding in self.findings], schema)

    def __str__(self) -> str:
        states = [finding.state for finding in self.findings]
        sentences = {
            REPAIRED: "Repaired: {}.",
            REPAIRABLE: "Repairable: {}. Run `cbirdb check` without --dry-run.",
            DAMAGED: "Beyond repair: {}. Restore a backup, or ingest the images into a new database.",
        }
        lines = [text.format(states.count(state)) for state, text in sentences.items() if state in states]
        if not self.complete:
            lines.append("What is derived from those tables was not checked.")
        return "\n".join([*lines, "The tables, the index and the cache agree."] if self.ok else lines)


def check(db: Database, searcher: Searcher, dry_run: bool, progress: Progress) -> CheckReport:
    """A fault counts as repaired only if its stage, run again, no longer finds it."""
    foundations = (missing_tables, stray_rows)
    derived = (undescribed_images, stale_metadata, wrong_derived_vectors)
    stages = (*foundations, *derived, _pending_erasure, wrong_index, wrong_cache)
    findings: list[Finding] = []
    for done, stage in enumerate(stages):
        progress("checking", done, len(stages))
        faults = left = list(stage(db))
        if not dry_run and (repairs := [fault.repair for fault in faults if fault.repair]):
            for repair in repairs:
                repair()
            discard_cache(db)
            left = list(stage(db))
        unsolved = {fault[:2] for fault in left}
        findings += [Finding(*fault[:2], REPAIRED) for fault in faults if fault[:2] not in unsolved]
        findings += [Finding(*f[:2], REPAIRABLE if dry_run and f.repair else DAMAGED) for f in left]
        if left and stage in foundations:
            return CheckReport(findings, complete=False)
        if left and stage is wrong_index:
            break  # the cache is built from it, and goes when it is repaired
    if not dry_run and not db.in_transaction():
        searcher.snapshot(db.version()).fill_cache()
    progress("checking", len(stages), len(stages))
    return CheckReport(findings, complete=True)


def _pending_erasure(db: Database) -> Iterator[Fault]:
    if is_pending(db):
        repair = None if db.in_transaction() else partial(finish_removal, db, silent)
        yield Fault("erasure", "removed images' bytes are still in the file", repair)

"""What an ingest did."""

from dataclasses import dataclass, field

from cbirdb.ingest.annotating import AnnotationReport
from cbirdb.metadata.attach import MetadataReport

SHOWN_ERRORS = 5


@dataclass
class IngestReport:
    added: int = 0  # images: a slide gives one for each tile
    skipped: int = 0  # files already there, under this path or another
    removed: int = 0  # files passed over, because their images were removed
    updated: int = 0  # already there, and given a mask or a feature
    tagged: int = 0  # files already there, and given a DICOM tag
    unmasked: int = 0  # added with an automatic mask, though masks were given
    doubtful: int = 0  # masks, in the whole collection
    replaced: int = 0  # dropped, because their file now holds another image
    errors: dict[str, str] = field(default_factory=dict)  # the cause for each path
    annotations: AnnotationReport | None = None
    metadata: MetadataReport | None = None

    @property
    def failed(self) -> int:
        return len(self.errors)

    def __str__(self) -> str:
        lines = [
            f"Added {self.added:,} images, skipped {self.skipped:,} already there, failed on {self.failed:,}."
        ]
        lines += [f"  {path}: {cause}" for path, cause in list(self.errors.items())[:SHOWN_ERRORS]]
        if self.errors:
            lines.append("  The table cbir_errors lists every failure.")
        if self.removed:
            lines.append(f"Passed over {self.removed:,} files that were removed: --restore brings them back.")
        if self.updated:
            lines.append(f"Gave {self.updated:,} stored images their new masks or features.")
        if self.tagged:
            lines.append(f"Gave {self.tagged:,} stored DICOM files their new tags.")
        if self.unmasked:
            lines.append(f"Found no mask for {self.unmasked:,} new files, and outlined them automatically.")
        if self.doubtful:
            lines.append(f"{self.doubtful:,} masks are doubtful: see the column doubtful of cbir_masks.")
        if self.replaced:
            lines.append(f"Dropped {self.replaced:,} images whose files have changed.")
        return "\n".join([*lines, *map(str, filter(None, [self.annotations, self.metadata]))])

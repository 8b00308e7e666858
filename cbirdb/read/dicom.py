"""DICOM files: telling one, and the tags that become columns."""

from collections.abc import Sequence


def check_tags(extra: Sequence[str]) -> None:
    pass


def read_tags(content: bytes, extra: Sequence[str] = ()) -> dict[str, str]:
    return {}

"""The type of a column of text. It gets one only if all of its values plainly have it."""

import pyarrow as pa
import pyarrow.compute as pc

MISSING = r"(?i)na|n/a|#n/a|nan|null|-|#(div/0!|value!|ref!|num!|null!|name\?)"
WHOLE = r"-?(0|[1-9]\d{0,17})"  # leading zeros and longer runs of digits are ids
FRACTION = r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|-?\d[eE][-+]\d+"
GROUPED = r"-?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is a little over one, or over a thousand
DAY = r"\d{4}-\d\d-\d\d"
TYPES = [
    (WHOLE, pa.int64()),
    (f"{WHOLE}|{FRACTION}", pa.float64()),
    ("(?i)true|false", pa.bool_()),
    (DAY, pa.date32()),
    (DAY + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?", pa.timestamp("us")),
]
COULD_HAVE_TYPE = rf"{MISSING}|true|false|[-+\d.,e/:T ]+"
GLANCE = 100  # values; most columns of text show it this early


def typed(text: pa.ChunkedArray, grouping: str, are_labels: bool = False) -> pa.ChunkedArray:
    """`grouping` is the mark that may stand between thousands. Among labels, 1,2 is no decimal."""
    if not _all_fit(text.drop_null()[:GLANCE], COULD_HAVE_TYPE):
        return text
    values = pc.if_else(_fits(text, MISSING), None, text)
    if _all_fit(values.filter(pc.match_substring(values, grouping)), GROUPED):
        return text
    if pc.any(pc.match_substring(values, ",")).as_py():
        if are_labels:
            return text
        values = pc.replace_substring(values, ",", ".")
    if pc.any(pc.match_substring(values, "/")).as_py():
        values = pc.replace_substring_regex(values, r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3")
    for pattern, kind in TYPES:
        if _all_fit(values, pattern):
            if kind == pa.float64() and _would_merge(values):
                break
            try:
                return values.cast(kind)
            except pa.ArrowInvalid:  # such as the 31st of February
                break
    return text


def _would_merge(numbers: pa.ChunkedArray) -> bool:
    """Whether there are the likes of both 1.1 and 1.10, which as ids are two."""
    fractions = pc.unique(numbers.filter(_fits(numbers, r"\d+\.\d*[1-9]0*")))
    return len(pc.unique(fractions.cast(pa.float64()))) < len(fractions)


def _fits(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def _all_fit(text: pa.ChunkedArray, pattern: str) -> bool:
    """False where there are no values."""
    return bool(pc.all(_fits(text, pattern)).as_py())

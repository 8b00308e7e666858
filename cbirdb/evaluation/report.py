"""An evaluation as one page that loads nothing from outside."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from html import escape

from matplotlib.figure import Figure

from cbirdb.evaluation import charts
from cbirdb.evaluation.findings import CHANCE, HEADINGS, Findings, Line, interval_text
from cbirdb.evaluation.scores import HEADLINE, SHOWN
from cbirdb.evaluation.splits import PAPER
from cbirdb.output.sheet import ACCENT, INK, MUTED, RULE, WELL, Block, draw_sheet

STYLE = f"""
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; background: white; max-width: 1240px;
       margin: 0 auto; padding: 32px 20px 64px }}
h1 {{ font-size: 28px; margin: 0 0 8px }}
h2 {{ font-size: 20px; margin: 44px 0 8px; padding-top: 20px; border-top: 1px solid {RULE} }}
p, ul {{ color: {MUTED}; max-width: 52em; margin: 8px 0; overflow-wrap: anywhere }}
.warning {{ color: {INK}; background: #fff4e6; border-left: 4px solid #e8590c; padding: 10px 14px }}
.cards {{ display: flex; flex-wrap: wrap; gap: 12px }}
.cards div {{ background: {WELL}; border-radius: 8px; padding: 12px 18px; min-width: 130px }}
.cards b {{ display: block; font-size: 30px; line-height: 1.2; color: {ACCENT} }}
.cards .chance b, .chance td, small, figcaption span {{ color: {MUTED} }}
.scroll {{ overflow-x: auto }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th, td {{ padding: 4px 10px; text-align: left; vertical-align: baseline }}
td {{ white-space: nowrap }}
tbody {{ border-top: 1px solid {RULE} }}
tbody th {{ font-weight: 600 }}
tbody th small {{ display: block; font-weight: 400 }}
small {{ font-size: 12px }}
.headline {{ background: {WELL} }}
.charts {{ display: grid; gap: 0 24px;
          grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }}
figure {{ margin: 16px 0 0; break-inside: avoid }}
figcaption {{ font-weight: 600; overflow-wrap: anywhere }}
figcaption span {{ display: block; font-size: 13px; font-weight: 400 }}
img {{ max-width: 100% }}
"""


def render(findings: Findings) -> str:
    title = "Evaluation: the paper's protocol" if findings.protocol == PAPER else "Evaluation"
    with warnings.catch_warnings():
        # Text stays text in the tables, where the browser has a font for any script.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        body = "\n".join(_body(findings))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
        f"<title>{title}</title><style>{STYLE}</style></head>\n<body><h1>{title}</h1>\n{body}\n</body></html>\n"
    )


def _body(findings: Findings) -> Iterator[str]:
    method, *others = map(escape, findings.notes)
    yield f'<p class="warning">{method}</p>' if findings.protocol == PAPER else f"<p>{method}</p>"
    yield from (f"<p>{note}</p>" for note in others)
    yield f"<p>Precision at {SHOWN} as a mean over classes, with its 95% interval:</p>"
    yield _cards(findings.means[0])

    yield "<h2>Figures</h2>"
    yield (
        "<p>A hit is a result that shares a label with its query. P@k is the share of hits among the first k "
        "results, R@10 the share of all hits found in the first 10, and mAP the mean average precision. The "
        "class mean counts each class alike; per image, large classes prevail. Chance is a random order.</p>"
    )
    yield _table(findings, findings.means, "Average")
    yield '<div class="charts">'
    yield _chart(
        charts.precision_against_recall(findings), "Precision against recall", "As more of the hits are found"
    )
    yield _chart(
        charts.precision_against_scope(findings), "Precision against scope", "As more results are shown"
    )
    yield "</div><h2>By class</h2>"
    yield _table(findings, findings.each_class, "Class")
    for name in findings.outcomes:
        yield from _metric(findings, name)


def _cards(line: Line) -> str:
    cards = [
        f"<div>{escape(name)}<b>{found.value[HEADLINE]:.3f}</b>"
        f"<small>{interval_text(found, HEADLINE)}</small></div>"
        for name, found in line.metrics.items()
    ]
    chance = f'<div class="chance">chance<b>{line.chance[HEADLINE]:.3f}</b></div>'
    return f'<div class="cards">{"".join(cards)}{chance}</div>'


def _table(findings: Findings, lines: Sequence[Line], over: str) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        marks = [' class="headline"' * (figure == HEADLINE) for figure in range(len(texts))]
        return "".join(f"<{tag}{mark}>{text}</{tag}>" for mark, text in zip(marks, texts, strict=True))

    parts = [f"<thead><tr><th>{over}</th><th>Metric</th>{cells('th', HEADINGS)}</tr></thead>"]
    for line in lines:
        title = escape(f"{line.subset}: {line.over}" if findings.subsets else line.over)
        count = f"{line.queries:,} {'query' if line.queries == 1 else 'queries'}"
        lead = f'<th rowspan="{len(line.metrics) + 1}">{title}<small>{count}</small></th>'
        parts.append("<tbody>")
        for name, found in line.metrics.items():
            texts = [f"{x:.3f} <small>{interval_text(found, at)}</small>" for at, x in enumerate(found.value)]
            parts.append(f"<tr>{lead}<td>{escape(name)}</td>{cells('td', texts)}</tr>")
            lead = ""
        chance = cells("td", [f"{value:.3f}" for value in line.chance])
        parts.append(f'<tr class="chance"><td>{CHANCE}</td>{chance}</tr></tbody>')
    return f'<div class="scroll"><table>{"".join(parts)}</table></div>'


def _metric(findings: Findings, name: str) -> Iterator[str]:
    outcome = findings.outcomes[name]
    yield f'<h2>Metric: {escape(name)}</h2><div class="charts">'
    yield _chart(charts.confusion_matrix(findings, name), "What each class finds", "As shares of its results")
    if outcome.shortlists:
        yield _chart(
            charts.shortlist_sweep(findings, name),
            "The sweep of K",
            "With shorter and longer shortlists",
        )
    for scatter in outcome.scatters:
        title = f"Values selected for {', '.join(scatter.classes) or 'all classes'}"
        yield _chart(
            charts.scatter_plot(findings, scatter), title, "The first two, as scaled, in the first fold"
        )
    yield "</div>"
    for title, blocks in ("Best queries", outcome.best), ("Worst queries", outcome.worst):
        if blocks:
            yield _sheet(blocks, title)


def _chart(figure: Figure, title: str, aside: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=180)
    return _figure(picture, "png", title, aside)


def _sheet(blocks: Sequence[Block], title: str) -> str:
    picture = io.BytesIO()
    draw_sheet(blocks).save(picture, "jpeg", quality=85)
    return _figure(picture, "jpeg", title, "No two of a class. ✓ marks a hit.")


def _figure(picture: io.BytesIO, kind: str, title: str, aside: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
    caption = escape(title) + f"<span>{aside}</span>"
    return f'<figure><figcaption>{caption}</figcaption><img alt="{escape(title)}" src="{source}"></figure>'

"""The report's charts, each a matplotlib figure. No pyplot: it keeps state for the whole process."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbirdb.arrays import Array
from cbirdb.evaluation.findings import Findings
from cbirdb.evaluation.scores import HEADLINE, RECALL_PERCENTS, SCOPES, SHOWN, class_mean
from cbirdb.evaluation.trial import Scatter
from cbirdb.output.sheet import ACCENT, INK, MUTED, RULE

COLOURS = (ACCENT, "#e8590c", "#2f9e44", "#9c36b5", "#d6336c", "#343a40", "#e0a800", "#1098ad", "#795548")
MARKERS = "os^Dv"
MOST_CLASSES = 20  # in one chart; the largest are shown
MOST_POINTS = 150  # of one class
LONGEST_TEXT = 48


def precision_against_recall(findings: Findings) -> Figure:
    curves = {name: outcome.answers.scores.by_recall for name, outcome in findings.outcomes.items()}
    figure, axes = _curves(findings, RECALL_PERCENTS / 100, curves, "Recall")
    axes.set_xlim(0, 1)
    return figure


def precision_against_scope(findings: Findings) -> Figure:
    curves = {name: outcome.answers.scores.by_scope for name, outcome in findings.outcomes.items()}
    figure, axes = _curves(findings, np.array(SCOPES), curves, "Scope: results shown")
    _log_ticks(axes, (1, 2, 5, 10, 20, 50, 100))
    return figure


def shortlist_sweep(findings: Findings, name: str) -> Figure:
    outcome = findings.outcomes[name]
    figure, axes = _chart("K: images that vote and are reranked", f"Precision at {SHOWN}, class mean")
    swept = class_mean(outcome.answers.by_shortlist, findings.labels)
    axes.plot(outcome.shortlists, swept, "o-", color=ACCENT, label="this K")
    usual = class_mean(outcome.answers.scores.figures[:, HEADLINE], findings.labels)
    axes.axhline(float(usual), color=MUTED, linestyle="--", linewidth=1, label="default K")
    _log_ticks(axes, outcome.shortlists)
    axes.margins(y=0.3)
    _legend(figure)
    return figure


def confusion_matrix(findings: Findings, name: str) -> Figure:
    shown = _largest_classes(findings.labels)
    shares = findings.outcomes[name].confusion[np.ix_(shown, shown)]
    figure, axes = _chart(f"Class of the first {SHOWN} results", "Class of the query")
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.imshow(shares, cmap=colormaps["Blues"], vmin=0, vmax=1, aspect="auto")
    names = [_plain(findings.classes[column], 18) for column in shown]
    slanted = sum(map(len, names)) > 45
    axes.set_xticks(range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(range(len(names)), names)
    size = min(9, 100 / len(names))
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.55 else INK
        axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour, fontsize=size)
    return figure


def scatter_plot(findings: Findings, scatter: Scatter) -> Figure:
    figure, axes = _chart(*map(_plain, scatter.names))
    rng = np.random.default_rng(0)
    for column, colour, marker in _styled(_largest_classes(findings.labels)):
        rows = rng.permutation(np.flatnonzero(scatter.labels[:, column]))[:MOST_POINTS]
        if len(rows):
            label = _plain(findings.classes[column], 18)
            x, y = scatter.points[rows].T
            axes.scatter(x, y, s=18, color=colour, marker=marker, alpha=0.7, linewidths=0, label=label)
    _legend(figure)
    return figure


def _curves(findings: Findings, x: Array, curves: Mapping[str, Array], x_name: str) -> tuple[Figure, Axes]:
    figure, axes = _chart(x_name, "Precision, class mean")
    names = list(curves)
    for number, colour, marker in _styled(range(len(names))):
        y = class_mean(curves[names[number]], findings.labels)
        axes.plot(x, y, color=colour, marker=marker, markersize=3, label=_plain(names[number], 18))
    chance = class_mean(findings.chance[:, HEADLINE], findings.labels)
    axes.axhline(float(chance), color=MUTED, linestyle="--", linewidth=1, label="chance")
    axes.set_ylim(0, min(1.02, axes.get_ylim()[1] * 1.05))
    _legend(figure)
    return figure, axes


def _chart(x_name: str, y_name: str) -> tuple[Figure, Axes]:
    figure = Figure((5.4, 3.9), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(x_name, color=INK, fontsize=9)
    axes.set_ylabel(y_name, color=INK, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(RULE)
    axes.tick_params(length=0, pad=5, labelcolor=MUTED, labelsize=9)
    axes.grid(color=RULE, linewidth=0.6)
    axes.set_axisbelow(True)
    return figure, axes


def _legend(figure: Figure) -> None:
    """Given its entries, or it would drop those whose names start with an underscore."""
    drawn = [*figure.axes[0].lines, *figure.axes[0].collections]
    names = [str(artist.get_label()) for artist in drawn]
    figure.legend(drawn, names, loc="outside upper center", ncols=4, frameon=False, fontsize=9)


def _log_ticks(axes: Axes, ticks: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()


def _styled(numbers: Sequence[int]) -> Iterator[tuple[int, str, str]]:
    for turn, number in enumerate(numbers):
        yield number, COLOURS[turn % len(COLOURS)], MARKERS[turn % len(MARKERS)]


def _largest_classes(labels: Array) -> list[int]:
    sizes = labels.sum(axis=0)
    return sorted(int(column) for column in np.argsort(-sizes, kind="stable")[:MOST_CLASSES] if sizes[column])


def _plain(text: str, longest: int = LONGEST_TEXT) -> str:
    """Matplotlib reads what lies between dollar signs as a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")

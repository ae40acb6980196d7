"""The report's figures, drawn from results.json alone."""

from itertools import pairwise
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Results = dict[str, Any]

# Colours that stay apart for colour-blind readers, and markers for print.
_STYLES: dict[str, dict[str, Any]] = {
    "l2r": {"color": "#0072b2", "marker": "o", "label": "left to right"},
    "r2l": {"color": "#d55e00", "marker": "s", "label": "right to left"},
    "rerank": {"color": "#009e73", "marker": "D", "label": "reranking"},
    "reverse": {"color": "#e69f00", "marker": "^", "label": "reranking with reverse"},
    "pooled": {"color": "#56b4e9", "marker": "P", "label": "pooled"},
    "tuned": {"color": "#000000", "marker": "X", "label": "tuned weights"},
    "student": {"color": "#cc79a7", "marker": "*", "label": "student"},
}
_NUDGES = {
    "l2r": 0.97,
    "r2l": 1.03,
    "pooled": 1.03,
    "tuned": 1.06,
}  # so that intervals at one model count do not overlap


def word_penalty(results: Results) -> Figure:
    figure, (bleu, ratio) = _panels("Word penalty", "BLEU on dev", "Length ratio on dev")
    tuned = {system["name"]: system["word_penalty"] for system in results["systems"]}
    for name, points in results["word_penalty_sweeps"].items():
        style = _STYLES[name[:3]] | {"label": name}
        for axes, key in (bleu, "bleu"), (ratio, "length_ratio"):
            axes.plot(_column(points, "word_penalty"), _column(points, key), **style)
            axes.axvline(tuned[name], color=style["color"], linestyle=":")
        low, high = ([point["bleu"] + sign * point["bleu_interval"] for point in points] for sign in (-1, 1))
        bleu.fill_between(_column(points, "word_penalty"), low, high, color=style["color"], alpha=0.12, lw=0)
    if not results["settings"]["maximize"] and results["settings"]["length_unit"] == "words":
        ratio.axhline(results["settings"]["length_ratio"], color="grey", linestyle="--", label="target")
    ratio.legend()
    return figure


def model_count(results: Results) -> Figure:
    figure, (axes,) = _panels("Models in all", "BLEU on test")
    for kind, own in _by_kind(results["systems"]).items():
        nudge = _NUDGES.get(kind, 1)
        points = [system for system in own if system["models"] > 1]
        if singles := [system for system in own if system["models"] == 1]:
            points.insert(
                0, {key: fmean(_column(singles, key)) for key in ("models", "bleu", "bleu_interval")}
            )
            faint: dict[str, Any] = _STYLES[kind] | {"label": None, "s": 14, "alpha": 0.4}
            axes.scatter([nudge] * len(singles), _column(singles, "bleu"), **faint)
        _plot_bleu(axes, [point["models"] * nudge for point in points], points, kind)
    counts = sorted(set(_column(results["systems"], "models")))
    axes.set_xscale("log", base=2)
    ticks = [count for before, count in pairwise([0, *counts]) if count > 1.1 * before]  # 33 would hide 32
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    axes.legend()
    return figure


def quality_and_time(results: Results) -> Figure:
    figure, (axes,) = _panels("Milliseconds a sentence (labels: models in all)", "BLEU on test")
    for kind, own in _by_kind(results["systems"] + results["students"]).items():
        times = [1000 / system["sentences_per_second"] for system in own]
        _plot_bleu(axes, times, own, kind, linestyle="none")
        # A reranker often lies on the ensemble of its size.
        offset = (4, -13) if kind == "rerank" else (4, 5)
        for time, system in zip(times, own, strict=True):
            if system["models"] > 1:
                axes.annotate(system["models"], (time, system["bleu"]), offset, textcoords="offset points")
    axes.margins(y=0.1)
    axes.set_xlim(left=0)
    axes.legend()
    return figure


def training(results: Results) -> Figure:
    figure, (loss, bleu) = _panels("Epoch", "Dev loss a token", "Greedy BLEU on dev")
    for name, points in results["training_curves"].items():
        kind, _, number = name.partition("-")
        style: dict[str, Any] = _STYLES[kind] | {"markersize": 3, "linewidth": 1, "alpha": 0.8}
        if kind == "reverse":  # scored in the other language, so not to be compared with the rest
            style |= {"label": "target to source", "linestyle": "--"}
        if number not in ("", "1"):
            style["label"] = None
        for axes, key in (loss, "loss"), (bleu, "bleu"):
            axes.plot(_column(points, "epoch"), _column(points, key), **style)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    loss.legend()
    return figure


FIGURES = {draw.__name__: draw for draw in (model_count, word_penalty, quality_and_time, training)}


def _plot_bleu(
    axes: Axes, places: list[float], systems: list[dict[str, Any]], kind: str, **style: Any
) -> None:
    bleus, intervals = _column(systems, "bleu"), _column(systems, "bleu_interval")
    bars: dict[str, Any] = {"ecolor": (_STYLES[kind]["color"], 0.4), "elinewidth": 1, "capsize": 3}
    axes.errorbar(places, bleus, intervals, **_STYLES[kind], **bars, **style)


def _panels(x_label: str, *y_labels: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8.4 if len(y_labels) > 1 else 6, 3.5), layout="constrained")
    panels = list(figure.subplots(1, len(y_labels), squeeze=False)[0])
    for axes, y_label in zip(panels, y_labels, strict=True):
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _by_kind(systems: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    groups = {kind: [system for system in systems if system["kind"] == kind] for kind in _STYLES}
    return {kind: own for kind, own in groups.items() if own}


def _column(rows: list[dict[str, Any]], key: str) -> list[Any]:
    return [row[key] for row in rows]

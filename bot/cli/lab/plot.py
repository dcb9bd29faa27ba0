"""A sweep's plot of diversity against log-probability."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from .files import writing
from .sweep import Point, Sweep


def save_plot(sweep: Sweep, points: Sequence[Point], path: Path) -> None:
    figure = Figure(figsize=(6.4, 4.4), dpi=170, layout="constrained")
    axes = figure.subplots()
    places = [(point.log_probability, point.diversity) for point in points]
    axes.plot(*zip(*places, strict=True), marker="o", color="#1858c8")
    # Values that gave the same replies share one label.
    labels: dict[tuple[float, float], list[str]] = {}
    for place, point in zip(places, points, strict=True):
        labels.setdefault(place, []).append(point.value[:24])
    for place, values in labels.items():
        # In ASCII, which the plot's font is sure to have.
        text = ", ".join(values).encode("ascii", "backslashreplace").decode()
        axes.annotate(text, place, xytext=(7, 5), textcoords="offset points", parse_math=False)
    counts = f"prompts: {len(sweep.prompts)}, seeds: {len(sweep.seeds)}"
    axes.set_title(f"{sweep.parameter} ({counts})", parse_math=False)
    axes.set_xlabel("Mean log-probability under the model (likelier text →)")
    axes.set_ylabel("Diversity: share of distinct token pairs")
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    with writing(path):
        figure.savefig(path, format="png")

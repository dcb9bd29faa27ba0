"""Total tokens a second against the number of conversations."""

from pathlib import Path

from matplotlib.figure import Figure

from .throughput import CONTEXTS, COUNTS
from .workload import LONG, SHORT, Figures

_ENGINES = {
    "worker": ("samplecord, speculate off", "#0072B2"),
    "llama.cpp": ("llama.cpp F16", "#D55E00"),
}
_LINES = {SHORT: "o-", LONG: "s--"}


def plot(scaling: dict[str, Figures], peers: dict[str, Figures], path: Path) -> None:
    figure = Figure(figsize=(1 + 4.2 * len(scaling), 4.2), layout="constrained")
    panels = figure.subplots(1, len(scaling), squeeze=False)[0]
    for axes, (size, figures) in zip(panels, scaling.items(), strict=True):
        for key, (name, color) in _ENGINES.items():
            for context in CONTEXTS:
                rates = [figures[f"{key} {count} at {context}"] for count in COUNTS]
                label = f"{name}, context {context:,}"
                axes.plot(COUNTS, rates, _LINES[context], color=color, label=label, markersize=4)
        if size in peers:
            label = "generate(), one at a time"
            axes.axhline(peers[size]["generate()"], color="gray", linestyle=":", label=label)
        axes.set_xscale("log", base=2)
        axes.set_xticks(COUNTS, map(str, COUNTS))
        axes.set(title=f"SmolLM2-{size}-Instruct", xlabel="Conversations at once", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    panels[0].set_ylabel("Tokens a second, in all")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=1 + len(panels), frameon=False)
    figure.savefig(path, dpi=110)

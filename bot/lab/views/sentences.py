"""The lab's views in plain sentences, for screen readers, scripts and channels without files."""

import itertools

from ....config.language import listed, marked, sentences, tr
from ....strategies.errors import clip
from ..comparison import Comparison, Entry
from ..explanation import Explanation, Row
from ..labels import percent, readable_pieces, visible
from .sections import sections

# For each of a row's marks, a word for a table and a sentence.
_MARKS = {
    "drawn": (marked("drawn"), marked("Drawn.")),
    "chosen": (marked("chosen"), marked("Chosen by a person.")),
    "kept": (marked("kept"), marked("Kept by the search, with no draw.")),
    "taken": (marked("taken"), marked("In the reply, though another is drawn now.")),
    "": ("", ""),
}
_LEAST_LIKELY = 5
_LEAD_IN = 12


def heading(explanation: Explanation, index: int) -> str:
    position = {"number": index + 1, "total": len(explanation.traces)}
    if index == explanation.by_contest[0]:
        return tr("Token {number} of {total}, the most contested", **position)
    return tr("Token {number} of {total}", **position)


def mark(row: Row) -> str:
    return tr(_MARKS[row.mark][0])


def counts(explanation: Explanation, index: int) -> dict[str, list[str]]:
    """The rows under a token's table: what each stage removed there, and what it left."""
    survivors = explanation.traces[index].survivors
    removed = [before - after for before, after in itertools.pairwise(survivors)]
    return {
        tr("removed"): ["", *(f"{count:,}" for count in removed)],
        tr("left"): [f"{count:,}" for count in survivors],
    }


def removals(explanation: Explanation) -> list[tuple[str, str]]:
    """Each step's name, and the mean number of candidates that it removed over the whole reply."""
    means = explanation.mean_removed
    shown = [f"{mean:.1f}" if 0 < mean < 100 else f"{mean:,.0f}" for mean in means]
    return list(zip(explanation.steps, shown, strict=True))


def removals_text(explanation: Explanation) -> str:
    means = listed(f"{name} {count}" for name, count in removals(explanation))
    return tr("Candidates removed per token, on average: {counts}.", counts=means)


def annotated(explanation: Explanation) -> str:
    """The reply with each token's probability after it, where there can be no shading."""
    return "".join(
        f"{piece}[{percent(explanation.probability(index))}]"
        for index, piece in enumerate(explanation.pieces)
    )


def overview_text(explanation: Explanation) -> str:
    lead = tr("Each token, then the probability that the model gave it:")
    lines = [lead, annotated(explanation), removals_text(explanation)]
    return "\n".join(lines + _section_lines(explanation, None))


def token_text(explanation: Explanation, index: int) -> str:
    pieces = readable_pieces(trace.taken.data for trace in explanation.traces[:index])
    before = visible("".join(pieces[-_LEAD_IN:])).replace("\n", "")
    title = marked("{heading}, after “{text}”.") if before else marked("{heading}.")
    stages = zip(explanation.stages, explanation.traces[index].survivors, strict=True)
    lines = [
        tr(title, heading=heading(explanation, index), text=before),
        *(_row_text(explanation, row) for row in explanation.rows(index)),
        tr(
            "Candidates left: {counts}.",
            counts=listed(f"{name} {count:,}" for name, count in stages),
        ),
        _least_likely_text(explanation),
        origin(explanation),
    ]
    return "\n".join(lines + _section_lines(explanation, index))


def origin(explanation: Explanation) -> str:
    pipeline = clip(explanation.pipeline, 300)
    return tr("Seed {seed}, and the pipeline {pipeline}", seed=explanation.seed, pipeline=pipeline)


def _section_lines(explanation: Explanation, index: int | None) -> list[str]:
    lines = []
    for section in sections(explanation, index):
        lines += ["", f"{section.title}:", *section.lines]
    return lines


def _least_likely_text(explanation: Explanation) -> str:
    indexes = sorted(range(len(explanation.traces)), key=explanation.probability)[:_LEAST_LIKELY]
    tokens = listed(
        tr(
            "number {number} “{token}” {probability}",
            number=index + 1,
            token=explanation.label(index),
            probability=percent(explanation.probability(index)),
        )
        for index in indexes
    )
    return tr("The reply's least likely tokens: {tokens}.", tokens=tokens)


def comparison_text(comparison: Comparison) -> str:
    return "\n\n".join([*map(_entry_text, comparison.entries), comparison.verdict])


def _entry_text(entry: Entry) -> str:
    return "\n".join([entry.title, "; ".join(entry.figures), "".join(entry.pieces)]).strip()


def _row_text(explanation: Explanation, row: Row) -> str:
    stages = zip(explanation.stages, row.probabilities, strict=False)
    parts = [f"{name} {percent(probability)}" for name, probability in stages]
    if row.removed_by:
        parts.append(tr("removed by {step}", step=explanation.stages[len(row.probabilities)]))
    return sentences(f"{row.number}: “{row.label}” {listed(parts)}.", tr(_MARKS[row.mark][1]))

"""The lab's views in plain sentences, for screen readers, scripts and channels without files."""

from ..comparison import Comparison, Entry
from ..explanation import Explanation, Row
from ..labels import percent
from .sections import sections

PARTING = "▶"
_MARKS = {
    "drawn": "Drawn.",
    "chosen": "Chosen by a person, in a branch.",
    "kept": "Kept by the search, with no draw.",
    "taken": "In the reply, though another is drawn now.",
}
_LEAST_LIKELY = 5
_LEAD_IN = 12


def heading(explanation: Explanation, index: int) -> str:
    remark = ", the most contested" if index == explanation.by_contest[0] else ""
    return f"Token {index + 1} of {len(explanation.traces)}{remark}"


def removals(explanation: Explanation) -> list[tuple[str, str]]:
    """Each step's name, and the mean number of candidates that it removed."""
    means = explanation.mean_removed
    counts = [f"{mean:.1f}" if 0 < mean < 100 else f"{mean:,.0f}" for mean in means]
    return list(zip(explanation.steps, counts, strict=True))


def annotated(explanation: Explanation) -> str:
    """The reply with each token's probability after it, where there can be no shading."""
    return "".join(
        f"{piece}[{percent(explanation.probability(index))}]"
        for index, piece in enumerate(explanation.pieces)
    )


def overview_text(explanation: Explanation) -> str:
    lead = "Each token, then the probability that the model gave it:"
    lines = [lead, annotated(explanation), _removals_text(explanation)]
    return "\n".join(lines + _section_lines(explanation, None))


def token_text(explanation: Explanation, index: int) -> str:
    before = "".join(explanation.pieces[max(0, index - _LEAD_IN) : index]).replace("\n", "")
    counts = zip(explanation.stages, explanation.traces[index].survivors, strict=True)
    lines = [heading(explanation, index) + (f", after “{before}”." if before else ".")]
    lines += [_row_text(explanation, row) for row in explanation.rows(index)]
    lines.append("Survivors: " + ", ".join(f"{name} {count:,}" for name, count in counts) + ".")
    lines += [_removals_text(explanation), _least_likely_text(explanation)]
    return "\n".join(lines + _section_lines(explanation, index))


def _section_lines(explanation: Explanation, index: int | None) -> list[str]:
    lines = []
    for section in sections(explanation, index):
        lines += ["", f"{section.title}:", *section.lines]
    return lines


def _least_likely_text(explanation: Explanation) -> str:
    indexes = sorted(range(len(explanation.traces)), key=explanation.probability)[:_LEAST_LIKELY]
    tokens = ", ".join(
        f"number {index + 1} “{explanation.label(index)}” {percent(explanation.probability(index))}"
        for index in indexes
    )
    return f"The reply's least likely tokens: {tokens}."


def comparison_text(comparison: Comparison) -> str:
    parts = [_entry_text(comparison, entry) for entry in comparison.entries]
    return "\n\n".join([*parts, f"{PARTING} marks where a reply parts. {comparison.verdict}"])


def _entry_text(comparison: Comparison, entry: Entry) -> str:
    pieces = [piece.replace("↵\n", "\n") for piece in entry.pieces]
    if (index := comparison.parts_at(entry)) is not None:
        pieces.insert(index, PARTING)
    return "\n".join([entry.title, "; ".join(entry.figures), "".join(pieces)]).strip()


def _row_text(explanation: Explanation, row: Row) -> str:
    stages = zip(explanation.stages, row.probabilities, strict=False)
    parts = [f"{name} {percent(probability)}" for name, probability in stages]
    if row.removed_by:
        parts.append(f"removed by {row.removed_by}")
    return f"{row.number}: “{row.label}” {', '.join(parts)}. {_MARKS.get(row.mark, '')}".strip()


def _removals_text(explanation: Explanation) -> str:
    counts = ", ".join(f"{name} {count}" for name, count in removals(explanation))
    return f"Candidates removed per token, on average: {counts}."

"""The lab's views in plain sentences, for screen readers, scripts and channels without files."""

from ..comparison import Comparison, Entry
from ..explanation import Explanation, Row
from ..labels import percent

PARTING = "▶"
_MARKS = {
    "drawn": "Drawn.",
    "chosen": "Chosen by a person, in a branch.",
    "taken": "In the reply, though another is drawn now.",
}
_LEAST_LIKELY = 5
_LEAD_IN = 12


def heading(explanation: Explanation, place: int) -> str:
    remark = ", the most contested" if place == explanation.by_contest[0] else ""
    return f"Token {place + 1} of {len(explanation.traces)}{remark}"


def removals(explanation: Explanation) -> list[tuple[str, str]]:
    counts = (f"{mean:,.{int(0 < mean < 100)}f}" for mean in explanation.mean_removed)
    return list(zip(explanation.steps, counts, strict=True))


def annotated(explanation: Explanation) -> str:
    """The reply with each token's probability after it, where there can be no shading."""
    return "".join(
        f"{piece}[{percent(explanation.probability(place))}]"
        for place, piece in enumerate(explanation.pieces)
    )


def overview_text(explanation: Explanation) -> str:
    lead = "Each token, then the probability that the model gave it:"
    return "\n".join([lead, annotated(explanation), _removals_text(explanation)])


def token_text(explanation: Explanation, place: int) -> str:
    before = "".join(explanation.pieces[max(0, place - _LEAD_IN) : place]).replace("\n", "")
    counts = zip(["model", *explanation.steps], explanation.traces[place].survivors, strict=True)
    unlikely = sorted(range(len(explanation.traces)), key=explanation.probability)[:_LEAST_LIKELY]
    return "\n".join(
        [
            heading(explanation, place) + (f", after “{before}”." if before else "."),
            *(_row_text(explanation, row) for row in explanation.rows(place)),
            "Survivors: " + ", ".join(f"{name} {count:,}" for name, count in counts) + ".",
            _removals_text(explanation),
            "The reply's least likely tokens: "
            + ", ".join(
                f"number {at + 1} “{explanation.label(at)}” {percent(explanation.probability(at))}"
                for at in unlikely
            )
            + ".",
        ]
    )


def comparison_text(comparison: Comparison) -> str:
    parts = [_entry_text(comparison, entry) for entry in comparison.entries]
    return "\n\n".join([*parts, f"{PARTING} marks where a reply parts. {comparison.verdict}"])


def _entry_text(comparison: Comparison, entry: Entry) -> str:
    pieces = [piece.replace("↵\n", "\n") for piece in entry.pieces]
    if (place := comparison.parts_at(entry)) is not None:
        pieces.insert(place, PARTING)
    return "\n".join([entry.title, "; ".join(entry.figures), "".join(pieces)]).strip()


def _row_text(explanation: Explanation, row: Row) -> str:
    stages = zip(["model", *explanation.steps], row.probabilities, strict=False)
    parts = [f"{name} {percent(probability)}" for name, probability in stages]
    parts += [f"removed by {row.removed_by}"] if row.removed_by else []
    return f"{row.number}: “{row.label}” {', '.join(parts)}. {_MARKS.get(row.mark, '')}".strip()


def _removals_text(explanation: Explanation) -> str:
    counts = ", ".join(f"{name} {count}" for name, count in removals(explanation))
    return f"Candidates removed per token, on average: {counts}."

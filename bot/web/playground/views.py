"""The lab's explanation as JSON. The page works out no figure, so each is the one of /explain."""

from typing import Any

from ....config.language import tr
from ....model.events import Finished
from ...chat.errors import explain_unsatisfied
from ...lab.comparison import Entry
from ...lab.explanation import Draw, Explanation
from ...lab.labels import PART, percent
from ...lab.views.decision import decision
from ...lab.views.sections import sections


def token_view(draw: Draw, index: int) -> dict[str, Any]:
    rows = [
        {
            "id": row.token,
            "label": row.label,
            "mark": row.mark,
            # These only give the bars their length.
            "shares": [round(probability, 4) for probability in row.probabilities],
            "figures": [percent(probability) for probability in row.probabilities],
        }
        for row in draw.rows
    ]
    return {
        "index": index,
        "id": draw.trace.token,
        "is_chosen": draw.is_chosen_by_person,
        # The page draws a sliver for part of a character, so that Chinese stays readable.
        "piece": "" if draw.piece == PART and draw.label != PART else draw.piece,
        "label": draw.label,
        "pending": draw.pending.hex(),
        "share": round(draw.probability, 4),
        "figure": percent(draw.probability),
        "survivors": draw.trace.survivors,
        "rows": rows,
        "decision": decision(draw),
    }


def summary_view(explanation: Explanation, finished: Finished) -> dict[str, Any]:
    """What can be said only of the whole reply."""
    entry = Entry("", "", explanation.pipeline, explanation.traces)
    notes = [explain_unsatisfied(finished.unsatisfied)] if finished.unsatisfied else []
    if finished.out_of_time:
        notes.append(tr("Its steps took more time than the config's sampling_seconds allows."))
    return {
        "finish": finished.finish,
        "most_contested": next(iter(explanation.by_contest), None),
        "figures": entry.figures,
        "notes": notes,
        "sections": [vars(section) for section in sections(explanation, None)],
    }

"""What /context says of a prompt's lore and examples."""

from collections.abc import Sequence

from ...config.language import tr, trn
from ...model.events import Preview
from ...strategies.errors import clip
from ..characters.lorebook import Entry
from ..characters.scanning import Triggered
from ..chat.planning import Plan
from .result import Code

_MOST_LISTED = 30


def describe_scene(plan: Plan, preview: Preview) -> list[str | Code]:
    blocks: list[str | Code] = []
    if (examples := len(plan.request.examples)) > preview.extras.examples:
        blocks.append(
            trn(
                "There is no room for {count} example of the character's.",
                "There is no room for {count} examples of the character's.",
                examples - preview.extras.examples,
            )
        )
    if not (scan := plan.scan):
        return blocks
    if any(message.notes for message in plan.request.messages) and not preview.extras.has_notes:
        blocks.append(tr("There is no room for the triggered lore beside the last message."))
    lists = {
        tr("Lore that is triggered:"): [_with_cause(each) for each in scan.taken],
        tr("Lore that stays from earlier messages:"): _labels(scan.kept),
        tr("Lore that is over the budget:"): [_with_cause(each) for each in scan.over_budget],
        tr("Lore whose keys took too long to look for:"): _labels(scan.too_slow),
    }
    if not scan.taken:
        blocks.append(tr("No lore is triggered."))
    for heading, lines in lists.items():
        if lines:
            more = [tr("and {count:,} more", count=len(lines) - _MOST_LISTED)]
            listed = lines if len(lines) <= _MOST_LISTED else lines[:_MOST_LISTED] + more
            blocks += [heading, Code("\n".join(listed))]
    return blocks


def _labels(entries: Sequence[Entry]) -> list[str]:
    return [entry.label for entry in entries]


def _with_cause(found: Triggered) -> str:
    label, key = found.entry.label, clip(found.key)
    if found.entry.constant:
        return tr("{entry}: always", entry=label)
    if found.is_recursive:
        return tr("{entry}: by “{key}” in other lore", entry=label, key=key)
    return tr("{entry}: by “{key}”", entry=label, key=key)

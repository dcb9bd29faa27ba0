"""N-gram drafts are made while they prove right, and not while they fail."""

import random

from samplecord.model.engine.drafter import NgramDrafter

PASSAGE = list(range(100, 160))


def drafts_along(drafter, tokens, least_chance=0.25):
    """The draft before each of the tokens."""
    drafts = []
    for token in tokens:
        drafts.append(drafter.draft(3, least_chance))
        drafter.add(token)
    return drafts


def misleading(count):
    """The same three tokens again and again, each time before a new one."""
    return [token for other in range(count) for token in (1, 2, 3, 1000 + other)]


def test_a_passage_that_is_copied_is_drafted_whole_and_rightly():
    drafts = drafts_along(NgramDrafter(PASSAGE), PASSAGE)
    assert all(drafts[at] == PASSAGE[at : at + 3] for at in range(10, 57))


def test_drafts_stop_while_they_fail_and_come_back_when_they_would_not():
    drafter, tokens = NgramDrafter(PASSAGE), misleading(30)
    drafts = drafts_along(drafter, tokens)
    assert any(drafts[3:20:4]) and not any(drafts[43::4])
    assert drafts_along(drafter, PASSAGE)[12] == PASSAGE[12:15]


def test_a_cheaper_row_is_risked_on_a_smaller_chance():
    noise = random.Random(0).choices(range(8), k=400)
    counts = [
        sum(map(len, drafts_along(NgramDrafter([]), noise, chance))) for chance in (0.01, 0.25, 0.9)
    ]
    assert counts[0] > 3 * counts[1] > counts[2] == 0

"""ban_phrases, against a short loop with no cache."""

import json
import re

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from samplecord.strategies import PipelineError, StepError, Vocabulary
from support.toy_search import random_model, search, writing

# The last five are bytes: 你 is e4 bd a0, and ff is never valid.
PIECES = ["<end>", "<pad>", *"abAB é", "ab", " a", "Ba ", *"\udce4\udcbd\udca0\udcff", "\udca0a"]
VOCABULARY = Vocabulary(PIECES, special_ids=[1], end_ids=[0])
PHRASES = st.lists(st.text("abB 你É", min_size=2, max_size=3), min_size=1, max_size=4)


def seen(tokens):
    return b"".join(VOCABULARY.bytes_of(t) for t in tokens if t > 1).decode(errors="ignore")


def start_of(rest, tokens):
    """The last token from which on this end of the text can still be read."""
    return max(n for n in range(len(tokens)) if seen(tokens[n:]).lower().endswith(rest))


def oracle(model, phrases, limit):
    phrases = [phrase.lower() for phrase in phrases]
    beginnings = [phrase[:n] for phrase in phrases for n in range(1, len(phrase))]
    tokens, banned, shown = [], {}, 0
    while len(tokens) < limit and tokens[-1:] != [0]:
        logits = model(tokens).clone()
        logits[banned.get(tuple(tokens), [])] = -torch.inf
        tokens.append(int(logits.argmax()))
        text = seen(tokens).lower()
        if starts := [text.find(phrase) for phrase in phrases if phrase in text]:
            # A rewind can reopen a phrase whose first letters were shown. They stay.
            at = max(shown, start_of(text[min(starts) :], tokens))
            banned.setdefault(tuple(tokens[:at]), []).append(tokens[at])
            del tokens[at:]
        elif begun := [start_of(part, tokens) for part in beginnings if text.endswith(part)]:
            shown = max(shown, min(begun))
    return tuple(tokens)


@settings(max_examples=80)
@given(PHRASES, st.integers(0, 10**6))
@example(["Ba", "B "], 0)
@example(["你B"], 16320)
def test_it_gives_the_tokens_of_the_plain_loop_and_shows_no_others(registry, phrases, salt):
    random = random_model(len(PIECES))

    def model(tokens):
        # The bytes of 你 tend to follow each other, and the end comes late.
        logits = random([salt, *tokens])
        logits[0] -= 4
        if tokens and tokens[-1] in (11, 12):
            logits[tokens[-1] + 1] += 5
        return logits

    pipeline = registry.parse(f"ban_phrases({json.dumps(phrases)}) -> greedy")
    reply = search(pipeline, model, VOCABULARY, 25)
    assert reply.tokens == oracle(model, phrases, 25)
    assert reply.shown == [token for token in reply.tokens if token]


@settings(max_examples=40)
@given(PHRASES, st.integers(0, 10**6))
def test_no_phrase_or_pattern_is_shown_wherever_the_step_stands(registry, phrases, seed):
    ban = f'ban_phrases({json.dumps(phrases)}, patterns=["a.?b", "é{{2}}"], window=3)'
    pipeline = registry.parse(f"top_k(3) -> {ban}")
    text = seen(search(pipeline, random_model(len(PIECES)), VOCABULARY, 30, seed).shown)
    assert not re.search("|".join(["a.?b", "éé", *phrases]), text, re.IGNORECASE)


@pytest.mark.parametrize("file", ['\n"A B"\r\n\nxyz\n', '["a b", "xyz"]', '[["a b", 0.5]]'])
def test_the_phrases_may_come_from_a_file(registry, file):
    pipeline, model = registry.parse("ban_phrases(@slop) -> greedy"), writing(VOCABULARY, "a b")
    reply = search(pipeline, model, VOCABULARY, files={"slop": file})
    assert [detour.text for detour in reply.route.detours] == ["a b"]
    with pytest.raises(StepError, match="there is no file called @slop"):
        search(pipeline, model, VOCABULARY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('patterns=["("]', "is not valid"),
        ('patterns=["a*"]', "matches the empty text"),
        ('patterns=["((a{999}){999}){999}"]', "repeats too often"),
        (json.dumps(["a" * 201]), "a phrase may have 200 characters"),
        ('"sorry"', "A list goes in"),
    ],
)
def test_a_bad_phrase_or_pattern_is_refused_when_it_is_typed(registry, arguments, message):
    with pytest.raises(PipelineError, match=message):
        registry.parse(f"ban_phrases({arguments})")


def test_a_pattern_that_backtracks_for_ever_ends_the_reply(registry):
    pipeline = registry.parse('ban_phrases(patterns=["(a|aa)+(?<=a)[^a]"]) -> greedy')
    with pytest.raises(StepError, match="takes too long to search for"):
        search(pipeline, lambda tokens: torch.zeros(1), Vocabulary(["a" * 60]))


@pytest.mark.parametrize("pattern", ["a(?= b)", r"a\B", "a(?=.*é)"])
def test_a_pattern_is_found_when_only_a_later_token_makes_it_match(registry, pattern):
    pipeline = registry.parse(f"ban_phrases(patterns={json.dumps([pattern])}) -> greedy")
    reply = search(pipeline, writing(VOCABULARY, "a baaé"), VOCABULARY)
    assert reply.route.detours
    assert not re.search(pattern, seen(reply.shown), re.IGNORECASE)

"""The constraints. Their oracles are re.fullmatch, jsonschema and a brute-force mask."""

import itertools
import json
import re

import jsonschema
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.strategies import PipelineError, StepError, Vocabulary
from support.toy_search import random_model, search, writing

# Single bytes, so that every character outside ASCII spans tokens, and some longer tokens.
BYTES = [bytes([byte]).decode(errors="surrogateescape") for byte in range(256)]
LONGER = ["yes", "ye", '": ', "你", "</think>", "<think>", ">\n", "<th", "ink>"]
VOCABULARY = Vocabulary(["<end>", *BYTES, *LONGER], end_ids=[0])
SCHEMA = {
    "type": "object",
    "properties": {
        "名字": {"type": "string", "maxLength": 3},
        "mood": {"enum": ["😀", "好"]},
        "age": {"type": "integer", "minimum": 3, "maximum": 99},
    },
    "required": ["名字", "mood", "age"],
    "additionalProperties": False,
}
PATTERN = r"^(你好|😀{1,2}|a/b)\w{2}[\w-] \d+$"
CHECKS = {
    f"regex({json.dumps(PATTERN)})": lambda text: re.fullmatch(PATTERN, text),
    'choice(["yes", "是的", "👍 \\"ok\\""])': lambda text: text in ("yes", "是的", '👍 "ok"'),
    f"json_schema({json.dumps(SCHEMA)})": lambda text: is_valid(text),
    "json_schema(@person)": lambda text: is_valid(text),
    'grammar("root ::= \\"好\\" [0-9]? | \\"(\\" root \\")\\"")': lambda text: is_nested(text),
    'grammar("start: /好[0-9]?/ | \\"(\\" start \\")\\"")': lambda text: is_nested(text),
}
THINK = {"thought_marks": ("<think>", "</think>")}


def is_valid(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))


def is_nested(text):
    found = re.fullmatch(r"(\(*)好[0-9]?(\)*)", text)
    return found and len(found[1]) == len(found[2])


def text_of(reply):
    return b"".join(VOCABULARY.bytes_of(token) for token in reply.tokens if token).decode()


@pytest.mark.parametrize("step", CHECKS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), end=st.sampled_from(["multinomial", "beam_search(2)"]))
def test_every_finished_reply_is_valid_even_behind_a_cut(registry, step, seed, end):
    random = random_model(len(VOCABULARY) + 3)
    reply = search(
        registry.parse(f"top_k(5) -> {step} -> {end}"),
        lambda tokens: random([seed, *tokens]) + 4 * (torch.arange(len(VOCABULARY) + 3) == 0),
        VOCABULARY,
        limit=150,
        files={"person": json.dumps(SCHEMA)},
    )
    assert (reply.finish, reply.unsatisfied()) == ("eos", [])
    assert CHECKS[step](text_of(reply))


def test_the_mask_is_exactly_the_tokens_that_can_continue_a_match(registry):
    vocabulary = Vocabulary(["<end>", "a", "b", "c", "ab", "bc", "abc", "cc", ""], end_ids=[0])
    pattern = "abc?(b|cc)|c"
    texts = ("".join(text) for size in range(7) for text in itertools.product("abc", repeat=size))
    language = {text for text in texts if re.fullmatch(pattern, text)}
    paths = [[]]
    for path in paths:
        sampler = registry.parse(f'regex("{pattern}")').start(vocabulary=vocabulary)
        for token in path:
            sampler.accept(token)
        allowed = sampler.probabilities(torch.zeros(9)).nonzero().flatten().tolist()
        text = vocabulary.decode(path)
        going_on = [
            token
            for token in range(1, 8)
            if any(whole.startswith(text + vocabulary.texts[token]) for whole in language)
        ]
        assert allowed == [0] * (text in language) + going_on
        paths += [[*path, token] for token in going_on]
    assert len(paths) > 20


def test_a_reply_that_is_cut_off_names_its_constraint(registry):
    reply = search(
        registry.parse('regex("[0-9]{9}")'), random_model(len(VOCABULARY)), VOCABULARY, 4
    )
    assert (reply.finish, reply.unsatisfied()) == ("length", ["regex"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('regex("(")', "unclosed group"),
        ('regex("(?=a)b")', "look-around"),
        ('grammar("start: A\\nA: /a+b/ & /a+c/")', "allows none of the tokens"),
        ('regex("[0-9]{3}+")', "possessive"),
        ('regex("a*+a")', "possessive"),
        ("choice([])", "options"),
        ('json_schema({"items": {"minProperties": 2}})', "minProperties"),
        ('json_schema({"enum": [1, 1234567890123456789]})', "1234567890123456789"),
        ('json_schema({"const": {"id": [-9007199254740993]}})', "9007199254740993"),
        ('json_schema({"type": "array", "uniqueItems": true})', "uniqueItems"),
        ('json_schema({"not": {}, "x-guidance": {"lenient": true}})', "not"),
        ('json_schema("{oops")', "not valid JSON"),
        ('grammar("root ::= missing")', "not valid GBNF"),
    ],
)
def test_what_cannot_be_enforced_is_refused(registry, text, message):
    with pytest.raises((PipelineError, StepError), match=message):
        search(registry.parse(text), random_model(len(VOCABULARY)), VOCABULARY, 50)


def test_a_refusal_does_not_quote_the_grammar_that_was_made_of_a_schema(registry):
    with pytest.raises(PipelineError, match=r"json_schema: failed .* does not exist\.?$"):
        registry.parse('json_schema({"$ref": "#/$defs/missing"})')


def can_write(registry, step, text):
    pipeline = registry.parse(f"{step} -> greedy")
    reply = search(pipeline, writing(VOCABULARY, text), VOCABULARY, 40)
    return reply.finish == "eos" and text_of(reply) == text


@pytest.mark.parametrize("pattern", [r"\S", r"[^\s]", r"\s", r"[*+]+", r"\++", r"\\?\S+"])
@pytest.mark.parametrize("text", ["\x1c", " ", "\u3000", "你", "+"])
def test_a_pattern_means_what_it_does_in_python(registry, pattern, text):
    is_match = re.fullmatch(pattern, text) is not None
    assert can_write(registry, f"regex({json.dumps(pattern)})", text) == is_match


def test_a_property_cannot_escape_its_schema_under_another_spelling(registry):
    step = 'json_schema({"properties": {"名": {"type": "integer"}}})'
    assert can_write(registry, step, r'{"名": 1, "b": "\"\n"}')
    assert not can_write(registry, step, r'{"\u540d": "x"}')


def test_what_only_resembles_an_unenforceable_schema_is_kept(registry):
    schema = {
        "properties": {"const": {"maximum": 2**53 + 2}, "minProperties": {"const": "\n"}},
        "required": ["const"],
        "minProperties": 1,
    }
    text = json.dumps({"const": 1, "minProperties": "\n"})
    assert can_write(registry, f"json_schema({json.dumps(schema)})", text)


def test_a_grammar_that_is_too_costly_is_refused(registry):
    names = [f"r{number}" for number in range(400)]
    rules = "".join(f'\n{name}: "a"? | "b"' for name in names)
    files = {"wide": f"start: {' '.join(names)}{rules}"}
    with pytest.raises(StepError, match="too costly"):
        search(
            registry.parse("grammar(@wide)"), random_model(len(VOCABULARY)), VOCABULARY, files=files
        )


@pytest.mark.parametrize(
    ("opens", "wanted", "written"),
    [
        (False, "<think>No.</think>yes", "<think>No.</think>yes"),
        (True, "No.</think>yes", "No.</think>yes"),
        (False, "yes", "yes"),
    ],
)
def test_only_the_answer_is_constrained(registry, opens, wanted, written):
    pipeline, model = registry.parse('choice(["yes"]) -> greedy'), writing(VOCABULARY, wanted)
    reply = search(pipeline, model, VOCABULARY, prompt_opens_thought=opens, **THINK)
    assert (text_of(reply), reply.unsatisfied()) == (written, [])


def test_a_mark_of_several_tokens_opens_and_closes_a_thought_too(registry):
    vocabulary = Vocabulary(["<end>", *"<>/yesthink", "<th", "ink>", ">\n"], end_ids=[0])
    model = writing(vocabulary, "<think>hi</think>\nyes")
    reply = search(registry.parse('regex("yes") -> greedy'), model, vocabulary, **THINK)
    assert re.fullmatch(r"<think>hi</think>\n?yes<end>", vocabulary.decode(reply.tokens))


@pytest.mark.parametrize(("budget", "thought"), [(0, ""), (2, "ab"), (3, "ab好"), (99, "ab好cd")])
@pytest.mark.parametrize("opens", [False, True])
def test_a_thinking_budget_finishes_the_character_and_closes_the_thought(
    registry, budget, thought, opens
):
    lead = "" if opens else "<think>"
    pipeline = registry.parse(f'thinking_budget({budget}) -> choice(["yes"]) -> greedy')
    model = writing(VOCABULARY, f"{lead}ab好cd</think>yes")
    reply = search(pipeline, model, VOCABULARY, prompt_opens_thought=opens, **THINK)
    assert text_of(reply) == f"{lead}{thought}</think>yes"


def test_min_length_removes_the_end_until_then(registry):
    pipeline = registry.parse("top_k(1) -> min_length(5)")
    reply = search(pipeline, lambda tokens: torch.tensor([9.0, 1, 0]), VOCABULARY)
    assert reply.tokens == (1, 1, 1, 1, 1, 0)

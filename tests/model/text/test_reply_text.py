"""From each family's tokens to its reasoning and answer."""

import pytest

from samplecord.model.prompt.marks import find_marks
from samplecord.model.prompt.template import PromptBuilder
from samplecord.model.text.reply_text import ReplyText
from samplecord.strategies import Vocabulary
from support.models import family_tokenizer, save_tiny_model
from support.replies import Outcome, request, run_engine, say

HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"]
FINAL = "<|channel|>final<|message|>It is 4.<|return|>"
COHERE = ["<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"]


def begin(tokenizer, **fields):
    asked = request(**fields)
    prompt = PromptBuilder(tokenizer, 4096, {}, find_marks(tokenizer, {})).build(asked)
    return ReplyText(asked, prompt, Vocabulary.from_tokenizer(tokenizer))


def read(tokenizer, text, reply=None, **fields):
    reply = reply or begin(tokenizer, **fields)
    events = [event for token in tokenizer.encode(text) for event in reply.add(token)]
    outcome = Outcome(events + reply.flush())
    return outcome.reasoning.strip(), outcome.text


@pytest.mark.parametrize("kind", ["special", "ordinary", "spelled out"])
@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (["<think>", "</think>"], "<think>Easy.</think>\n\nIt is 4."),
        (HARMONY, f"<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant{FINAL}"),
        (["[THINK]", "[/THINK]"], "[THINK]Easy.[/THINK]It is 4."),
        (["<seed:think>", "</seed:think>"], "<seed:think>Easy.</seed:think>It is 4."),
        (COHERE, "{}Easy.{}{}It is 4.{}".format(*COHERE)),
        (["<|channel>", "<channel|>"], "<|channel>thought\nEasy.<channel|>It is 4."),
        (["◁think▷", "◁/think▷"], "◁think▷Easy.◁/think▷It is 4."),
    ],
)
def test_a_familys_marks_part_reasoning_from_answer(kind, tokens, text):
    tokenizer = family_tokenizer(**({} if kind == "spelled out" else {kind: tokens}))
    assert read(tokenizer, text) == ("Easy.", "It is 4.")


def test_an_answer_with_no_thought_shows_no_channel():
    assert read(family_tokenizer(special=HARMONY), FINAL) == ("", "It is 4.")


@pytest.mark.parametrize(
    "pair", [("<mm:think>", "</mm:think>"), ("<|thought_start|>", "<|thought_end|>")]
)
def test_an_unknown_family_is_read_from_its_tokenizer(pair):
    opening, closing = pair
    assert read(family_tokenizer(special=pair), f"{opening}Hm{closing}Yes") == ("Hm", "Yes")
    opened = family_tokenizer("{{ messages[0].content }}" + opening, special=pair)
    assert read(opened, f"Hm{closing}Yes") == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("stop", "answer"), [("<|x|>", "one"), ("e<|x|>t", "on"), ("x", "onetwo"), ("<|x|>!", "onetwo")]
)
def test_a_special_token_counts_in_a_stop_string_and_is_never_shown(stop, answer):
    assert read(family_tokenizer(special=["<|x|>"]), "one<|x|>two", stop=(stop,)) == ("", answer)


def test_a_copy_goes_its_own_way():
    tokenizer = family_tokenizer()
    first = begin(tokenizer)
    *begun, last_byte = tokenizer.encode("<think>é")
    for token in begun:
        first.add(token)
    second = first.copy()
    assert Outcome(first.add(last_byte)).reasoning == "é"
    assert read(tokenizer, "</think>Yes", first) == ("", "Yes")
    assert Outcome(second.add(last_byte)).reasoning == "é"
    assert read(tokenizer, "more", second) == ("more", "")


def test_the_token_that_closes_a_thought_does_not_end_the_turn():
    template = (
        "{% for m in messages %}<|start|>{{ m.role }}<|channel|>final<|message|>{{ m.content }}"
        "{{ '<|return|>' if loop.last else '<|end|>' }}{% endfor %}"
    )
    tokenizer = family_tokenizer(template, special=HARMONY)
    ends = tokenizer.convert_ids_to_tokens(sorted(find_marks(tokenizer, {}).end_ids))
    assert ends == ["<|endoftext|>", "<|return|>"]


@pytest.mark.slow
def test_a_reply_ends_at_the_templates_token_though_no_config_lists_it(make_engine, tmp_path):
    template = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    tokenizer = family_tokenizer(template, special=["<|im_end|>"])
    engine = make_engine(save_tiny_model(tmp_path, tokenizer, eos_token_id=tokenizer.eos_token_id))
    (outcome,) = run_engine(engine, request(pipeline=say("Hi<|im_end|>user")))
    assert (outcome.text, outcome.end.finish) == ("Hi", "eos")

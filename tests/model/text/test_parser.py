"""From a model's text to reasoning and answer."""

import pytest

from samplecord.model.prompt.marks import Marks
from samplecord.model.text.parser import ReplyParser
from support.replies import Outcome, request


def parsed(pieces, speakers=(), prompt="", marks=None, **fields):
    parser = ReplyParser(request(**fields), speakers, prompt, marks)
    events = [event for piece in pieces for event in parser.add(piece)]
    return Outcome(events + parser.add("", last=True)), parser.stopped


@pytest.mark.parametrize("split", [list, lambda text: [text]])
@pytest.mark.parametrize(
    ("text", "given", "answer", "reasoning", "stopped"),
    [
        ("one STOP two", {"stop": ("STOP",)}, "one ", "", True),
        ("one STO", {"stop": ("STOP",)}, "one STO", "", False),
        ("aaab", {"stop": ("aab", "b")}, "a", "", True),
        ("\n<think>hm STOP</think>\n\nYes", {"stop": ("STOP",)}, "Yes", "hm STOP", False),
        ("<think>never closed </thi", {}, "", "never closed </thi", False),
        ("hm</think> Yes", {"prompt": "assistant\n<think>\n"}, "Yes", "hm", False),
        ("Use a <think> tag", {}, "Use a <think> tag", "", False),
        ("<thi", {}, "<thi", "", False),
        ("Sure.\nBen: thanks", {"speakers": ("Ana", "Ben")}, "Sure.", "", True),
        (" Ana: Hello", {"speakers": ("Ana", "Ben")}, "Hello", "", False),
        ("Sammy: Hello", {"bot_name": "Sammy"}, "Hello", "", False),
        ("Sammy: Hello", {"bot_name": "Sammy", "label_speakers": False}, "Sammy: Hello", "", False),
        (" Assistant: Hi", {"label_speakers": False}, " Assistant: Hi", "", False),
        ("<think>hm</think>Yes", {"label_speakers": False}, "Yes", "hm", False),
        ("Ana likes tea", {"speakers": ("Ana", "Ben")}, "Ana likes tea", "", False),
        ("A play.\nBen: Hi", {}, "A play.\nBen: Hi", "", False),
        ("\n\nFirst\nSecond", {"stop": ("\n",)}, "First", "", True),
        ("<think>a\nb</think>\nFirst\nSecond", {"stop": ("\n",)}, "First", "a\nb", True),
        ("\nUser: hi", {"stop": ("\nUser:",)}, "", "", True),
        ("Two and two.\n</think>\n\nIt is 4.", {}, "It is 4.", "Two and two.\n", False),
        ("Hm.[/THINK]Yes [/THINK]", {}, "Yes [/THINK]", "Hm.", False),
        ("</think>Yes", {}, "Yes", "", False),
        ("The </think> tag", {}, "The </think> tag", "", False),
        ("Write `</think>`", {}, "Write `</think>`", "", False),
        ("As in <think>x</think>", {}, "As in <think>x</think>", "", False),
        ("```\n</think>\n```", {}, "```\n</think>\n```", "", False),
        ("a</think>b", {"marks": Marks()}, "a</think>b", "", False),
        ("Yes<|im_end|>No", {"marks": Marks(answer_closings=("<|im_end|>",))}, "Yes", "", True),
    ],
)
def test_stops_reasoning_and_labels(split, text, given, answer, reasoning, stopped):
    outcome, was_stopped = parsed(split(text), **given)
    assert (outcome.text, outcome.reasoning, was_stopped) == (answer, reasoning, stopped)

import json
from pathlib import Path

import pytest

from samplecord.bot.lab.evaluation.prompts import Prompt, PromptFileError, read_prompts, seeds_for

FIRST, SECOND = '{"prompt": "Name a café.", "expect": "Flore"}', '{"prompt": "Hi"}'
OBJECTS = [json.loads(FIRST), json.loads(SECOND)]


@pytest.mark.parametrize(
    "text",
    [
        f"{FIRST}\n{SECOND}",
        f"\n\n  {FIRST}  \n \n\t{SECOND}\n\n",
        f"{FIRST},\n{SECOND},\n",
        f"{FIRST}{SECOND}",
        f"{FIRST}\n{SECOND}".replace("é", "e\u0301"),
        f"# Mine\n{FIRST}\n// Left out: {FIRST}\n\ufeff{SECOND}",
        json.dumps(OBJECTS),
        json.dumps(OBJECTS, indent=2),
        "\n".join(json.dumps(one, indent=2) for one in OBJECTS),
        '{"id": 1, " Prompt": " Name a café.", "EXPECT": "Flore "}\n{"prompt": "Hi", "expect": ""}',
        f'{FIRST}\n{{"prompt": "Hi", "expect": null, "answer": "kept for people"}}',
    ],
)
def test_a_file_as_people_save_it(text):
    found = [(prompt.text, prompt.expect) for prompt in read_prompts(text)]
    assert found == [("Name a café.", ("Flore",)), ("Hi", ())]


@pytest.mark.parametrize(
    ("expect", "answers"),
    [("42", ("42",)), ("2.50", ("2.50",)), ("false", ("false",)), ('[4, "four"]', ("4", "four"))],
)
def test_an_answer_is_looked_for_as_it_is_written(expect, answers):
    assert read_prompts(f'{{"prompt": "Hi", "expect": {expect}}}')[0].expect == answers


def test_only_a_newline_ends_a_line_and_half_a_character_is_replaced():
    first, second = read_prompts('\n{"prompt": "a\u2028b"}\n\n{"prompt": "\\ud83d"}')
    assert (first, second) == (Prompt(2, "a\u2028b"), Prompt(4, "\ufffd"))


def test_a_text_file_has_a_prompt_on_each_line_unless_it_holds_json():
    assert read_prompts("Hi\n\n [sic] \n", is_plain=True) == [Prompt(1, "Hi"), Prompt(3, "[sic]")]
    assert read_prompts(SECOND, is_plain=True) == [Prompt(1, "Hi")]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("prompt,expect", "found: prompt,expect"),
        ('"Hi"', "Expected an object"),
        ('["Hi", "Hello"]', "Expected an object"),
        ('{"prompt": "Hi"', "not valid JSON"),
        ('{"prompt": "Hi}', "not valid JSON"),
        ('{"prompt": "C:\\data"}', "Invalid \\escape"),
        ("{'prompt': 'Hi'}", "straight double quotes"),
        ("{“prompt”: “Hi”}", "straight double quotes"),
        ('{"question": "Hi"}', 'no "prompt". Its keys are: question.'),
        ("{}", 'no "prompt"'),
        ('{"prompt": " "}', "not empty"),
        ('{"prompt": ["Hi"]}', "must be text"),
        ('{"prompt": "Hi", "Prompt": "Ho"}', "twice"),
        ('{"prompt": "Hi", "expected": "Ho"}', 'is "expect", not "expected"'),
        ('{"prompt": "Hi", "answer": "Ho"}', 'is "expect", not "answer"'),
        ('{"prompt": "Hi", "expect": {"a": 1}}', "text, a number or a list"),
        pytest.param('{"prompt": ' + "[" * 200_000, "nested too deeply", id="nested"),
    ],
)
def test_each_bad_line_is_named_with_its_cause(line, problem):
    with pytest.raises(PromptFileError) as caught:
        read_prompts(f"{FIRST}\n\n{line}\n{SECOND}\n{line}\n{FIRST}")
    assert [found[:7] for found in caught.value.problems] == ["line 3:", "line 5:"]
    assert all(problem in found for found in caught.value.problems)


def test_a_bad_object_over_several_lines_is_named_once():
    with pytest.raises(PromptFileError, match=r"^line 2: [^\n]*$"):
        read_prompts(f'{FIRST}\n{{\n  "prompt": "Hi"\n  "expect": "Ho"\n}}\n{SECOND}')


def test_a_file_of_bad_lines_is_not_read_to_its_end():
    with pytest.raises(PromptFileError) as caught:
        read_prompts("{x\n" * 1_000_000)
    assert len(caught.value.problems) == 11 and "More bad lines" in caught.value.problems[-1]


def test_each_prompt_has_seeds_of_its_own_wherever_it_stands():
    cat, dog, cat_again = seeds_for([Prompt(1, "cat"), Prompt(2, "dog"), Prompt(3, "cat")], 3)
    assert len({*cat, *dog, *cat_again}) == 9
    assert seeds_for([Prompt(1, "dog"), Prompt(2, "cat")], 2) == [dog[:2], cat[:2]]


def test_the_prompts_of_the_study():
    folder = Path(__file__).parents[4] / "benchmarks" / "prompts"
    answers, long = (
        read_prompts((folder / name).read_text("utf-8")) for name in ("answers.jsonl", "long.jsonl")
    )
    assert len({prompt.text for prompt in answers if prompt.expect}) == 120
    assert len({prompt.text for prompt in long}) == 48

import json
import math

import pytest
from PIL import Image

from samplecord.bot.cli.errors import UsageError
from samplecord.bot.cli.lab.trial import read_logits, run_trial, trace_table
from samplecord.config.schema import Config
from support.models import SMOL

CLEAN = {"cat": 2.5, "dog": 1, " the": -0.5}


@pytest.mark.parametrize(
    "text",
    [
        'cat=2.5, dog=1, " the"=-0.5',
        "cat:2.5 dog:1 ' the':−.5",
        'cat 2,5; dog 1; " the" -0,5',
        'cat=2.5,dog=1," the"=-5e-1',
        '\nToken,Score\r\ncat,2.5\r\n,\r\n"dog","1"\r\n" the",-0.5\r\n',
        'token;logit\ncat;2,5\ndog;1\n" the";-0,5',
        'cat\t2.5\rdog\t1\r" the"\t-0.5',
        'cat＝２．５，dog：１；" the"＝－０。５',
        json.dumps(CLEAN),
    ],
)
def test_a_table_reads_the_same_however_it_is_typed(text):
    assert read_logits(text) == CLEAN


def test_a_token_keeps_its_full_width_forms():
    assert read_logits("猫＝２，，＝１, 。=0，Ａ＝３") == {"猫": 2, "，": 1, "。": 0, "Ａ": 3}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("cat=high", "Cannot read 'cat=high'"),
        ("cat=nan", "Cannot read"),
        ("cat=1, cat=2", "twice"),
        ("cat=1e99", "too large"),
        ("cat=-inf", "needs a token"),
        ("", "needs a token"),
        (" ".join(f"t{n}=1" for n in range(10_001)), "10,000 tokens"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_table_is_explained(text, problem):
    with pytest.raises(UsageError, match=problem):
        read_logits(text)


def test_typed_logits_give_figures_that_can_be_checked_by_hand(registry):
    pipeline = registry.parse("repetition_penalty(2) -> top_k(2)")
    table = {" cat": math.log(16), " dog": math.log(3), " emu": 0}
    trace = trace_table(pipeline, table, "my cat", seed=1)
    assert trace.survivors == (3, 3, 2, 2)
    expected = [(0.8, 4 / 8, 4 / 7, 4 / 7), (0.15, 3 / 8, 3 / 7, 3 / 7), (0.05, 1 / 8)]
    for contender, probabilities in zip(trace.contenders, expected, strict=True):
        assert contender.probabilities == pytest.approx(probabilities)


@pytest.mark.slow
async def test_try_prints_the_reply_and_saves_the_picture(registry, tmp_path, capsys):
    config = Config(model=SMOL, device="cpu")
    picture = tmp_path / "why.png"
    await run_trial(config, registry, "precise", "Hi", None, 1, 5, "2", picture)
    printed = capsys.readouterr().out
    assert printed.startswith("Hello") and "Token 2 of 5" in printed and "(drawn)" in printed
    assert Image.open(picture).width == 1080


@pytest.mark.slow
async def test_try_shows_progress_rivals_and_that_a_reply_is_not_valid(
    registry, tiny_folder, tmp_path, capsys
):
    (tmp_path / "long.json").write_text('{"type": "array", "minItems": 30}')
    config = Config(model=str(tiny_folder), device="cpu", files={"long": tmp_path / "long.json"})
    pipeline = "json_schema(@long) -> guidance(3) -> beam_search(2)"
    await run_trial(config, registry, pipeline, "Hi", None, 1, 5, "2", None)
    printed = capsys.readouterr().out
    assert printed.startswith("(Writing 2 replies") and "(kept)" in printed
    assert "cut off before it was valid under json_schema." in printed
    assert "What guidance changed most" in printed and "Replies that lost" in printed


async def test_try_says_where_to_put_a_missing_file(registry):
    with pytest.raises(UsageError, match=r"no file called @pets\. Add it to the config"):
        await run_trial(Config(), registry, "choice(@pets)", "", "cat=1", 1, None, None, None)

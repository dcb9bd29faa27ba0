"""Pictures in the engine, on tiny random vision models. The oracle is transformers' generate."""

import dataclasses
import functools
from unittest import mock

import pytest
import torch

from samplecord.model.errors import ErrorCode
from samplecord.model.events import Failed
from samplecord.model.loading.checkpoint.vision import VISION_FAMILIES
from samplecord.model.parts import parts_of
from samplecord.model.request import Message, Redraw
from samplecord.model.worker import protocol
from samplecord.strategies.logprobs import TokenLogprobs
from support.models import family_tokenizer, save_tiny_model
from support.pictures import oracle, picture, save_tiny_vision_model
from support.replies import request, run_engine

pytestmark = pytest.mark.slow

CAT, DOG, TALL = picture(1), picture(2), picture(3, (20, 50))
TOKENS = 6


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(kind):
        if kind == "smolvlm":
            pytest.importorskip("num2words")
        folder = tmp_path_factory.mktemp(kind)
        return folder, *save_tiny_vision_model(folder, kind)

    return save


@pytest.fixture
def seeing(saved, make_engine):
    def make(kind="idefics3", **options):
        return make_engine(saved(kind)[0], forward_pass="transformers", **options)

    return make


def user(*parts):
    return Message("user", parts)


def asking(*messages, **fields):
    return request(*messages, **{"max_tokens": TOKENS, "logprobs": 0} | fields)


def logprobs(outcome):
    return [event.taken.logprob for event in outcome.events if isinstance(event, TokenLogprobs)]


def assert_as_transformers(outcome, model, processor, messages, **settings):
    def as_given(part):
        is_text = isinstance(part, str)
        return (
            {"type": "text", "text": part} if is_text else {"type": "image", "image": part.open()}
        )

    given = [
        {"role": message.role, "content": list(map(as_given, parts_of(message.content)))}
        for message in messages
    ]
    prompt, tokens, logits = oracle(model, processor, given, TOKENS, **settings)
    assert (outcome.prompt_ids, list(outcome.end.token_ids)) == (prompt, tokens)
    expected = logits.log_softmax(1)[torch.arange(len(tokens)), tokens].tolist()
    assert logprobs(outcome) == pytest.approx(expected[: len(logprobs(outcome))], abs=1e-4)


@pytest.mark.parametrize("kind", VISION_FAMILIES)
def test_each_family_answers_as_transformers_does(kind, saved, seeing):
    """Side by side, in small chunks, and then from the prefix cache."""
    engine = seeing(kind, chunk_tokens=7)
    first = [user(CAT, "What is this?")]
    other = [user("Compare ", TALL, DOG, " with ", picture(4, (1, 1)))]
    later = [*first, Message("assistant", "A cat."), user(TALL, "And this?")]
    outcomes = run_engine(engine, asking(*first), asking(*other, conversation="other"))
    outcomes += run_engine(engine, asking(*later))
    for outcome, messages in zip(outcomes, (first, other, later), strict=True):
        assert_as_transformers(outcome, *saved(kind)[1:], messages)
    assert outcomes[2].end.cached_tokens >= len(outcomes[0].prompt_ids)


@pytest.mark.parametrize(
    ("kind", "size"),
    [("idefics3", {"longest_edge": 16}), ("qwen2_vl", {"shortest_edge": 64, "longest_edge": 256})],
)
def test_a_smaller_picture_size_takes_fewer_tokens(kind, size, saved, seeing):
    messages = [user(CAT, "Hi")]
    [small], [whole] = (
        run_engine(seeing(kind, picture_size=side), asking(*messages)) for side in (16, 0)
    )
    assert_as_transformers(small, *saved(kind)[1:], messages, size=size)
    assert len(small.prompt_ids) < len(whole.prompt_ids)


def test_the_prefix_cache_tells_pictures_of_one_size_apart(saved, seeing):
    engine = seeing()
    cat, dog, again = (
        run_engine(engine, asking(user(shown, "What is this?"), conversation=channel))[0]
        for shown, channel in ((CAT, "a"), (DOG, "b"), (CAT, "c"))
    )
    assert cat.prompt_ids == dog.prompt_ids and logprobs(cat) != logprobs(dog)
    assert_as_transformers(dog, *saved("idefics3")[1:], [user(DOG, "What is this?")])
    assert dog.end.cached_tokens == dog.prompt_ids.index(saved("idefics3")[2].image_token_id)
    assert again.end.cached_tokens == len(cat.prompt_ids) - 1


@pytest.mark.parametrize("kind", ["gemma3", "qwen2_vl"])
def test_a_cached_state_that_was_cut_inside_a_picture_goes_on_from_before_it(kind, saved, seeing):
    engine, messages = seeing(kind), [user(CAT, "What is this?")]
    [first] = run_engine(engine, asking(*messages))
    start = first.prompt_ids.index(saved(kind)[1].config.image_token_id)
    engine._scheduler.cache._states["c"].rewind(start + 2)
    [second] = run_engine(engine, asking(*messages))
    assert second.end.cached_tokens == start
    assert_as_transformers(second, *saved(kind)[1:], messages)


def test_kept_logits_tell_pictures_apart(seeing):
    engine, asked = seeing(), asking(user(CAT, "Hi"), keep_logits=True)
    [outcome] = run_engine(engine, asked)
    results = []
    for messages in (asked.messages, (user(DOG, "Hi"),)):
        changed = dataclasses.replace(asked, messages=messages)
        engine.redraw(9, Redraw(changed, outcome.end.token_ids, index=2))
        results += [result for _, result in engine.step()]
    assert results[0].index == 2 and results[1].code == ErrorCode.NOT_KEPT


@pytest.mark.parametrize("kind", ["idefics3", "qwen2_vl"])
def test_beams_fork_after_a_picture_and_keep_their_logits(kind, saved, seeing):
    engine, messages = seeing(kind), (user(CAT, "Hi"),)
    [searched] = run_engine(engine, asking(*messages, pipeline="beam_search(3)"))
    forced = asking(*messages, prefix=searched.end.token_ids, max_tokens=0, trace=True)
    [straight] = run_engine(seeing(kind), forced)
    assert len(logprobs(searched)) == TOKENS
    assert logprobs(searched) == pytest.approx(logprobs(straight), abs=1e-4)


def test_a_rewind_to_the_start_of_the_reply_keeps_the_picture(seeing):
    engine, messages = seeing(), (user(CAT, "Hi"),)
    letters = 'regex("[a-z]{6}")'
    [plain] = run_engine(engine, asking(*messages, pipeline=f"{letters} -> greedy"))
    banning = f'{letters} -> ban_phrases(patterns=["^{plain.text[:2]}"]) -> greedy'
    [rewound] = run_engine(engine, asking(*messages, pipeline=banning))
    assert rewound.end.route.detours and rewound.text[:2] != plain.text[:2]
    forced = asking(*messages, prefix=rewound.end.token_ids, max_tokens=0, trace=True)
    [straight] = run_engine(seeing(), forced)
    assert logprobs(rewound) == pytest.approx(logprobs(straight), abs=1e-4)


def test_guidance_shows_both_contexts_the_picture_and_encodes_it_once(saved, seeing):
    engine, (_, model, processor) = seeing(), saved("idefics3")
    body = engine._scheduler.runner._model.model
    guided = asking(
        user(CAT, "Hi"), system="Be kind.", pipeline='guidance(3, "Be rude.") -> greedy'
    )
    with mock.patch.object(body.vision_model, "forward", wraps=body.vision_model.forward) as encode:
        [outcome] = run_engine(engine, guided)
    assert encode.call_count == 1

    def first_logits(system):
        seen = [{"type": "image", "image": CAT.open()}, {"type": "text", "text": "Hi"}]
        told = {"role": "system", "content": [{"type": "text", "text": system}]}
        return oracle(model, processor, [told, {"role": "user", "content": seen}], 1)[2][0]

    kind, rude = first_logits("Be kind."), first_logits("Be rude.")
    assert outcome.end.token_ids[0] == int((rude + 3 * (kind - rude)).argmax())


@pytest.mark.parametrize("kind", ["idefics3", "gemma3", "qwen2_vl"])
def test_typed_text_cannot_forge_a_picture(kind, saved, seeing):
    tokenizer = saved(kind)[2].tokenizer
    marks = sorted(tokenizer.get_added_vocab())
    split = (marks[0][:3], marks[0][3:])
    plain, forged = run_engine(
        seeing(kind),
        asking(user(CAT, "Hi")),
        asking(user(CAT, "".join(marks), *split), conversation="d"),
    )
    added = set(tokenizer.get_added_vocab().values())
    assert forged.end.finish and forged.events[0].pictures == 1
    assert [token for token in forged.prompt_ids if token in added] == [
        token for token in plain.prompt_ids if token in added
    ]


def test_in_a_chat_only_the_last_pictures_are_shown(seeing):
    engine = seeing(max_pictures=2)
    asked = asking(user(CAT, DOG, "One"), Message("assistant", "Yes"), user(TALL, "Two"))
    assert "user\n[A picture that is not shown]\n<image>One" in engine.preview(asked).text
    assert run_engine(engine, asked)[0].events[0].pictures == 2


def test_a_reply_does_not_come_back_with_the_space_that_it_began_with(seeing):
    asked = asking("One", Message("assistant", " Yes"), "Two")
    assert "assistant\nYes" in seeing().preview(asked).text


def test_what_cannot_be_done_with_a_picture_is_refused(seeing, make_engine, tmp_path):
    blind = make_engine(save_tiny_model(tmp_path, family_tokenizer()), forward_pass="transformers")
    assert (blind.info.max_pictures, seeing().info.max_pictures) == (0, 10)
    for engine, fields, cause in [
        (blind, {"label_speakers": False}, "reads only text"),
        (seeing(max_pictures=1), {"label_speakers": False}, "max_pictures is 1"),
        (seeing(), {"prompt_logprobs": True}, "without pictures"),
        (seeing(context_tokens=64), {}, "too long"),
    ]:
        [outcome] = run_engine(engine, asking(user(CAT, DOG, "Hi"), **fields))
        assert isinstance(outcome.end, Failed) and cause in outcome.end.message


def test_gemma_keeps_its_fast_path_and_says_how_to_show_it_pictures(saved, make_engine, caplog):
    assert make_engine(saved("gemma3")[0], forward_pass="torch").info.max_pictures == 0
    assert 'forward_pass = "transformers"' in caplog.text


def test_a_picture_crosses_to_a_worker_whole():
    asked = asking(Message("user", (CAT, "Hi"), quote_distance=1, with_whole_quote=(DOG, "Ho")))
    assert protocol.decode(protocol.encode(1, asked)) == (1, asked)

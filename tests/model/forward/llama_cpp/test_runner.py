"""The real llama.cpp on tiny files, with transformers as the oracle."""

import random
from unittest import mock

import gguf
import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.forward.llama_cpp import context, library
from samplecord.model.forward.llama_cpp import runner as runner_module
from samplecord.model.forward.llama_cpp.context import LlamaCppError
from samplecord.model.forward.llama_cpp.runner import LlamaCppRunner
from samplecord.model.forward.runner import ForwardChunk
from support.gguf_files import gguf_model, write_tiny_gguf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not library.is_installed(), reason="llama-cpp-python is not installed"),
]

WINDOW = 256
# Plain attention, a sliding window of 8, a recurrent state, and recurrent beside attention layers.
KINDS = ["gpt2", "gemma2", "mamba", "lfm2"]
TOKENS = random.Random(0).choices(range(3, 200), k=WINDOW)


def open_runner(path, window=WINDOW, **options):
    options = ModelOptions(**{"device": "cpu", "parallel_replies": 2} | options)
    return LlamaCppRunner(path, options, window, threads=1)


@pytest.fixture
def make(tmp_path):
    def make(kind, format="F32", **options):
        model = gguf_model(kind)
        path = write_tiny_gguf(tmp_path / "tiny.gguf", model, format)
        return open_runner(path, **options), model

    return make


def feed(runner, state, tokens, outputs=1):
    return runner.forward([ForwardChunk(state, tokens, outputs)])


@torch.no_grad()
def assert_right(logits, model, tokens, tolerance=0.03):
    """llama.cpp keeps keys and values in 16 bits. The logits of another text are off by about 1."""
    expected = model(torch.tensor([tokens]), use_cache=False).logits[0, len(tokens) - len(logits) :]
    assert logits.shape == expected.shape
    assert not len(logits) or (logits - expected).std() < tolerance * expected.std()


@pytest.mark.parametrize("kind", KINDS)
def test_any_order_of_passes_forks_and_rewinds_gives_the_logits_of_transformers(make, kind):
    runner, model = make(kind)
    rng, states = random.Random(1), [runner.new_state() for _ in range(5)]
    for _ in range(120):
        state, action = rng.choice(states), rng.random()
        held = list(state.tokens)
        length = rng.choice([len(held), max(0, len(held) - 3), rng.randint(0, len(held))])
        if action < 0.2:
            fork = state.fork(length)
            assert fork.tokens == held[: min(length, len(fork.tokens))]
            assert len(fork.tokens) == length or (kind != "gpt2" and length < len(held))
            states.pop(rng.randrange(len(states))).release()
            states.append(fork)
        elif action < 0.4:
            state.rewind(length)
            assert state.tokens == held[:length]
        else:
            chunks = []
            for state in rng.sample(states, rng.choice([1, 1, 2, 5])):
                tokens = rng.sample(TOKENS, min(rng.choice([1, 2, 40]), WINDOW - len(state.tokens)))
                if tokens:
                    chunks.append(ForwardChunk(state, tokens, rng.randint(0, min(2, len(tokens)))))
            parts = runner.forward(chunks).split([c.outputs for c in chunks]) if chunks else []
            for chunk, logits in zip(chunks, parts, strict=True):
                assert_right(logits, model, chunk.state.tokens)
    assert runner.slots.context.slots > 3


@pytest.mark.parametrize("kind", ["gemma2", "mamba", "lfm2"])
def test_a_rewind_that_llama_cpp_cannot_make_goes_on_from_a_checkpoint(make, kind):
    runner, model = make(kind, parallel_replies=1)
    state, others = runner.new_state(), [runner.new_state(), runner.new_state()]
    for start in range(0, 240, 10):
        feed(runner, state, TOKENS[start : start + 10])
    for other in others:
        feed(runner, other, [5])
    assert state not in runner.slots
    state.rewind(225)
    assert 225 - 64 <= state.computed <= 225
    assert_right(feed(runner, state, [7]), model, [*TOKENS[:225], 7])


def test_the_cache_grows_only_for_the_states_of_one_pass_and_forks_share_it(make):
    runner, model = make("gpt2", parallel_replies=8)
    first, second = runner.new_state(), runner.new_state()
    feed(runner, first, TOKENS[:200])
    forks = [first.fork(200) for _ in range(3)]
    runner.forward([ForwardChunk(fork, [9]) for fork in forks])
    feed(runner, second, TOKENS[50:250])
    assert runner.slots.context.cells == WINDOW
    logits = runner.forward([ForwardChunk(first, [5]), ForwardChunk(second, [6])])
    assert runner.slots.context.cells == 2 * WINDOW
    assert_right(logits[:1], model, [*TOKENS[:200], 5])
    assert_right(logits[1:], model, [*TOKENS[50:250], 6])


@pytest.mark.parametrize("kind", ["gpt2", "lfm2"])
def test_a_pass_that_lacks_memory_leaves_its_states_as_they_were(make, kind):
    runner, model = make(kind)
    states = [runner.new_state(), runner.new_state()]
    feed(runner, states[0], TOKENS[:200])
    llama = library.load_library()
    real = llama.llama_init_from_model

    def only_small(model, parameters):
        return real(model, parameters) if parameters.n_ctx <= WINDOW else None

    with mock.patch.object(llama, "llama_init_from_model", only_small), pytest.raises(MemoryError):
        runner.forward([ForwardChunk(states[0], [5]), ForwardChunk(states[1], TOKENS[:100])])
    assert [state.tokens for state in states] == [TOKENS[:200], []]
    assert [state.computed for state in states] == [200, 0]
    assert_right(feed(runner, states[1], TOKENS[:100]), model, TOKENS[:100])
    assert_right(feed(runner, states[0], [5]), model, [*TOKENS[:200], 5])


def test_a_batch_may_exceed_llama_cpps_limits_on_tokens_and_sequences(make):
    runner, model = make("gpt2", parallel_replies=256)
    count = runner.slots.context.most_slots + 2
    texts = [[TOKENS[index % WINDOW], *TOKENS[:9]] for index in range(count)]
    logits = runner.forward([ForwardChunk(runner.new_state(), text) for text in texts])
    assert count * 10 > context.BATCH
    for index in (0, 51, count - 1):
        assert_right(logits[index : index + 1], model, texts[index])


def test_a_format_that_the_kernel_lacks_runs(make):
    runner, model = make("llama", "Q5_1")
    assert_right(feed(runner, runner.new_state(), TOKENS[:20], 4), model, TOKENS[:20], 0.4)


def test_a_state_counts_its_memory(make):
    runner, _ = make("gpt2")
    state = runner.new_state()
    feed(runner, state, TOKENS[:100])
    assert state.nbytes == runner.slots.context.saved_size(runner.slots.seat(state))
    state.release()
    assert state.nbytes == 0 and state not in runner.slots


def test_a_chunk_that_cannot_run_is_refused_before_llama_cpp_sees_it(make):
    runner, _ = make("gpt2")
    for tokens, outputs in [([runner.vocab], 1), ([-1], 1), ([1], 2), ([1] * (WINDOW + 1), 1)]:
        with pytest.raises(ValueError):
            feed(runner, runner.new_state(), tokens, outputs)


def test_loading_and_running_print_nothing(make, capfd):
    runner, _ = make("gpt2")
    feed(runner, runner.new_state(), [1])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({gguf.Keys.General.ARCHITECTURE: "unheard"}, "unknown model architecture: 'unheard'"),
        ({"llama.feed_forward_length": 128}, "wrong shape"),
        # llama.cpp aborts on this one.
        ({"llama.expert_used_count": 2}, "GGML_ASSERT"),
    ],
)
def test_a_file_that_llama_cpp_cannot_run_gets_one_line_with_its_cause(tmp_path, metadata, cause):
    with pytest.raises(ModelError, match=r"^llama\.cpp cannot run bad\.gguf: [^\n]*$") as raised:
        open_runner(write_tiny_gguf(tmp_path / "bad.gguf", metadata=metadata))
    assert cause in str(raised.value)


def test_a_gpu_that_the_build_lacks_is_refused(make, monkeypatch):
    monkeypatch.setattr(runner_module, "has_gpu", lambda: False)
    with pytest.raises(ModelError, match="finds no cuda device"):
        make("gpt2", device="cuda")


def test_fewer_layers_go_to_a_gpu_that_is_too_small(make, monkeypatch, caplog):
    asked = []

    def small_gpu(path, gpu_layers, gpu, overrides):
        asked.append((gpu_layers, gpu))
        if gpu_layers > 1:
            raise LlamaCppError("out of memory")
        return context.Model(path, gpu_layers)

    monkeypatch.setattr(runner_module, "has_gpu", lambda: True)
    monkeypatch.setattr(runner_module, "Model", small_gpu)
    runner, _ = make("gpt2", device="cuda:1")
    assert asked == [(3, 1), (2, 1), (1, 1)] and runner.device == "cuda:1"
    assert "out of memory" in caplog.text

"""The CUDA path beside transformers, on models with random weights, so nothing is downloaded.

PYTHONPATH=tests python benchmarks/gpu.py
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from samplecord.config.options import ModelOptions
from samplecord.config.schema import DEFAULT_PIPELINE
from samplecord.model.engine.engine import Engine
from samplecord.model.loading.loader import load_model
from samplecord.strategies import Registry
from support import families
from support.models import family_tokenizer
from support.replies import request, run_engine

# Qwen3-4B's sizes.
REALISTIC = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "tie_word_embeddings": True,
}
# The default pipeline, as options of generate(), whose penalty also covers the prompt.
SAMPLING = {"repetition_penalty": 1.1, "temperature": 0.7, "top_k": 50, "top_p": 0.9}
PROMPT, LONG_PROMPT, REPLY, ROUNDS = 200, 2000, 64, 5
FLOAT32_LIMIT = 0.0005
# In 16 bits, the most that our error may be as a multiple of transformers' own.
RATIO_LIMIT = 1.5


def main() -> int:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{torch.cuda.get_device_name()}, {versions}\n")
    print("| Model | float32 | bfloat16 | float16 |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        passed = [compare_logits(name, Path(folder) / name) for name in families.MODELS]
        compare_speed(Path(folder) / "realistic")
    return 0 if all(passed) else 1


def compare_logits(name: str, folder: Path) -> bool:
    """Print the worst error in float32, and in 16 bits our error over that of transformers."""
    families.make_model(name).save_pretrained(folder)
    family_tokenizer().save_pretrained(folder)
    expected = families.oracle_logits(peer(folder, torch.float32))
    worst = families.worst_error(our_logits(folder, "float32"), expected)
    ratios = []
    # Gemma never runs in float16.
    for dtype in ("bfloat16",) if "gemma" in name else ("bfloat16", "float16"):
        theirs = families.oracle_logits(peer(folder, getattr(torch, dtype)))
        errors = our_logits(folder, dtype) - expected, theirs - expected
        ratios.append(float(errors[0].std() / errors[1].std()))
    print(f"| {name} | {worst:.0e} |", *(f"{ratio:.2f} |" for ratio in ratios))
    return worst < FLOAT32_LIMIT and all(ratio < RATIO_LIMIT for ratio in ratios)


def our_logits(folder: Path, dtype: Any) -> torch.Tensor:
    """Batched and in chunks. A second start must give the same as the first."""
    options = ModelOptions(
        model=str(folder), device="cuda", dtype=dtype, context_tokens=families.WINDOW
    )
    runners = [load_model(options).runner for _ in range(2)]
    first, second = (
        families.run_together(runner, families.SEQUENCES, (1, 13, 1, 2, 37)) for runner in runners
    )
    if {runner.name for runner in runners} != {"torch"} or not first.equal(second):
        sys.exit(f"{folder.name} did not take the same fast path twice in {dtype}.")
    return first


def peer(folder: Path, dtype: torch.dtype) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).cuda()


def compare_speed(folder: Path) -> None:
    save_realistic_model(folder)
    model = peer(folder, torch.bfloat16)
    engine, long_chunks = make_engine(folder), make_engine(folder, chunk_tokens=2048)
    # Each prompt is new, so the prefix cache has none of it.
    seeds = itertools.count()
    works = {
        "One conversation": (engine, 1, PROMPT, REPLY),
        "Eight at once": (engine, 8, PROMPT, REPLY),
        f"Prefill of {LONG_PROMPT:,} tokens": (engine, 1, LONG_PROMPT, 1),
        "Eight at once, `chunk_tokens = 2048`": (long_chunks, 8, PROMPT, REPLY),
        "Prefill, `chunk_tokens = 2048`": (long_chunks, 1, LONG_PROMPT, 1),
    }
    print("\n| Tokens a second, in all | samplecord | `generate()` | Ratio |\n|---|---|---|---|")
    for work, (ours, count, length, reply) in works.items():
        rounds = []
        for _ in range(1 + ROUNDS):
            texts = [random_text(length, next(seeds)) for _ in range(count)]
            seconds, prompts = time_engine(ours, texts, reply)
            tokens = count * (length if reply == 1 else reply)
            rounds.append((tokens / seconds, tokens / time_generate(model, prompts, reply)))
        rate, peer_rate = (statistics.median(rates) for rates in zip(*rounds[1:], strict=True))
        print(f"| {work} | {rate:,.0f} | {peer_rate:,.0f} | {rate / peer_rate:.2f} |")


def make_engine(folder: Path, **options: Any) -> Engine:
    """Without drafts, whose gain would depend on what a random model happens to repeat."""
    chosen = ModelOptions(model=str(folder), device="cuda", speculate=False, **options)
    return Engine(load_model(chosen), Registry.discover())


def save_realistic_model(folder: Path) -> None:
    """Its tokenizer has a token for each byte, and made-up words for the rest of the vocabulary."""
    pieces = sorted(ByteLevel.alphabet())
    pieces += [f"w{index}" for index in range(len(pieces), REALISTIC["vocab_size"] - 1)]
    vocab = {piece: index for index, piece in enumerate([*pieces, "<|endoftext|>"])}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocab, merges=[])
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device("cuda"):
        config = transformers.Qwen3Config(**REALISTIC)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)


def random_text(length: int, seed: int) -> str:
    letters = torch.randint(ord("a"), ord("z"), (length,), generator=torch.manual_seed(seed))
    return bytes(letters.tolist()).decode()


def time_engine(engine: Engine, texts: list[str], reply: int) -> tuple[float, list[list[int]]]:
    """The seconds from the requests to the last reply's end, and the prompts' tokens."""
    requests = [
        request(text, conversation=text, pipeline=DEFAULT_PIPELINE, max_tokens=reply)
        for text in texts
    ]
    start = time.perf_counter()
    outcomes = run_engine(engine, *requests)
    seconds = time.perf_counter() - start
    if any(len(outcome.end.token_ids) != reply for outcome in outcomes):
        sys.exit("A reply ended early.")
    return seconds, [outcome.prompt_ids for outcome in outcomes]


def time_generate(model: Any, prompts: list[list[int]], reply: int) -> float:
    start = time.perf_counter()
    ids = torch.tensor(prompts, device="cuda")
    lengths = {"min_new_tokens": reply, "max_new_tokens": reply}
    mask = torch.ones_like(ids)
    model.generate(ids, attention_mask=mask, do_sample=True, **lengths, **SAMPLING).cpu()
    return time.perf_counter() - start


if __name__ == "__main__":
    sys.exit(main())

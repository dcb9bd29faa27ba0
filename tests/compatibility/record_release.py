"""Records what a release does, in a folder that later versions are tested against.

Put a plugin.py in a new folder named for the release, add its new steps to PIPELINES, and run
with that release installed:

    python tests/compatibility/record_release.py tests/compatibility/release_X_Y_Z

The inputs come from a hash and are exact in float32, so they are the same on every machine.
Changing them would make the earlier records useless.
"""

import hashlib
import json
import sys
from pathlib import Path

import torch

from samplecord.strategies import Registry, Vocabulary
from samplecord.strategies.presets import export_preset

WORDS = ["<end>", " the", " cat", " sat", " on", " a", " mat", ":", " Cat", " dog", " ran", "."]
VOCABULARY = Vocabulary([*WORDS, *(f" w{n}" for n in range(1000))], end_ids=[0])
PROMPT = [1, 2, 3, 4, 1, 6, 0, 1, 2]
SEEDS = (1, 2**32 - 1)
TOKENS = 24

PIPELINES = [
    "multinomial",
    'ban(["cat", "the dog"])',
    'logit_bias({" cat": 2, "#3": -5})',
    "no_repeat_ngram(2)",
    "temperature(0.7)",
    "dynamic_temperature(0.5, 2.5, 1.5)",
    "smoothing(0.3, 1.5)",
    "repetition_penalty(1.3, 8)",
    "frequency_penalty(0.5)",
    'presence_penalty(1, scope="context", spare_special=false)',
    "dry(2, allowed_length=1)",
    "top_n_sigma(1)",
    "top_k(3)",
    "top_p(0.8)",
    "typical(0.6)",
    "epsilon(0.05)",
    "eta(0.1)",
    "tail_free(0.8)",
    "top_a(0.5)",
    "top_h(0.6)",
    "p_less",
    "min_p(0.2)",
    "xtc(0.5)",
    "greedy",
    "mirostat(2, 0.3)",
    "adaptive_p(0.3)",
    "temperature(0.7) -> repetition_penalty(1.1) -> top_k(50) -> top_p(0.9)",
    "dry(0.8) -> min_p(0.05) -> xtc(0.3) -> temperature(1.1)",
    'cooldown(3, "first", is_noop=false)',
    'avoid("at")',
    "lottery",
    "hf_top_k(4)",
    "top_k(20) -> hf_penalty -> cooldown -> lottery(0.1)",
]
PRESET = 'ban(["désolé"]) -> cooldown(3) -> repetition_penalty(1.2, 64) -> top_k(7) -> mirostat(4)'


def logits_at(position):
    """The words lead, and the rest are a long tail."""
    noise = hashlib.shake_128(str(position).encode()).digest(len(VOCABULARY))
    values = [byte / 64 + 2 for byte in noise[: len(WORDS)]]
    values += [byte / 64 - 6 for byte in noise[len(WORDS) :]]
    return torch.tensor(values)


def record(registry, text):
    """The pipeline as it is printed, and the tokens that each seed draws."""
    pipeline = registry.parse(text)
    draws = []
    for seed in SEEDS:
        sampler = pipeline.start(prompt=PROMPT, seed=seed, vocabulary=VOCABULARY)
        draws.append([sampler.sample(logits_at(position)) for position in range(TOKENS)])
    return {"text": text, "printed": str(pipeline), "draws": draws}


def main(folder):
    registry = Registry.discover(files=[folder / "plugin.py"])
    assert not registry.failures, registry.failures
    lines = ",\n".join(json.dumps(record(registry, text)) for text in PIPELINES)
    (folder / "draws.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")
    preset = export_preset("Café", str(registry.parse(PRESET)))
    (folder / "preset.json").write_text(preset, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""A tiny random model for each thing that a fast path must do, and ways to compare logits."""

import copy

import torch

from samplecord.model.forward.runner import ForwardChunk
from support.models import tiny_model

VOCAB, WINDOW = 101, 128
SLIDING = {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}
SCALED = {"rope_theta": 500.0, "factor": 4.0}
STRETCHED = SCALED | {"original_max_position_embeddings": 32}
LLAMA3 = STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG = {"rope_type": "longrope", "short_factor": [1.5, 2.0, 3.0], "long_factor": [4.0] * 3}
GEMMA = {
    "head_dim": 16,
    "query_pre_attn_scalar": 24,
    "sliding_window": 20,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": SCALED | {"rope_type": "linear"},
    },
}
MODELS = {
    "llama tied": ("llama", {"tie_word_embeddings": True}),
    "llama biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama3 rope": ("llama", {"rope_parameters": LLAMA3, "head_dim": 40}),
    "linear rope": ("llama", {"rope_parameters": SCALED | {"rope_type": "linear"}}),
    "dynamic rope": ("llama", {"rope_parameters": SCALED | {"rope_type": "dynamic"}}),
    "qwen2 sliding": ("qwen2", SLIDING | {"tie_word_embeddings": True}),
    "qwen2 yarn": ("qwen2", {"rope_parameters": STRETCHED | {"rope_type": "yarn"}}),
    "qwen3": ("qwen3", {"head_dim": 128, "num_attention_heads": 12, "num_key_value_heads": 1}),
    "qwen3 sliding": ("qwen3", SLIDING | {"head_dim": 8, "attention_bias": True}),
    "smollm3": ("smollm3", {"no_rope_layers": [1, 0]}),
    "mistral": ("mistral", {"sliding_window": None, "head_dim": 16}),
    "mistral sliding": ("mistral", {"sliding_window": 20}),
    "phi3 sliding": ("phi3", {"sliding_window": 20}),
    "phi3 partial longrope": (
        "phi3",
        {
            "original_max_position_embeddings": WINDOW,
            "rope_parameters": LONG | {"partial_rotary_factor": 0.75},
        },
    ),
    "gemma3": ("gemma3_text", GEMMA),
}
SEQUENCES = [[(7 * i * i + length) % VOCAB for i in range(length)] for length in (1, 33, 100, 64)]


def make_model(name, stored=torch.bfloat16, **more):
    """One of MODELS in float32, with weights that the type `stored` holds exactly."""
    kind, config = MODELS[name]
    model = tiny_model(range(VOCAB), kind, **copy.deepcopy(config) | more)
    for weight in model.parameters():
        # Left at 0 and 1, biases and norms could be forgotten unnoticed.
        noise = 0.3 * torch.randn_like(weight) if weight.ndim == 1 else 0
        weight.data = (weight + noise).to(stored).float()
    return model.requires_grad_(False)


def run_together(runner, sequences, chunks=(WINDOW,)):
    """The logits at every position. The sequences take turns with the chunk sizes."""
    states, logits = [runner.new_state() for _ in sequences], [[] for _ in sequences]
    for turn in range(WINDOW):
        reads = {}
        for index, (state, tokens) in enumerate(zip(states, sequences, strict=True)):
            if chunk := tokens[len(state.tokens) :][: chunks[(turn + index // 2) % len(chunks)]]:
                reads[index] = ForwardChunk(state, chunk, len(chunk))
        if not reads:
            break
        rows = runner.forward([*reads.values()]).split([read.outputs for read in reads.values()])
        for index, part in zip(reads, rows, strict=True):
            logits[index].append(part)
    for state in states:
        state.release()
    return torch.cat([part for parts in logits for part in parts]).float()


@torch.no_grad()
def oracle_logits(model, sequences=SEQUENCES):
    return torch.cat(
        [model(torch.tensor([tokens], device=model.device)).logits[0] for tokens in sequences]
    )


def worst_error(logits, expected):
    return float((logits - expected).abs().max() / expected.std())

"""The models that tests use."""

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from samplecord.model.loading.checkpoint.description import describe
from samplecord.model.loading.checkpoint.families import read_hyperparameters
from samplecord.model.loading.checkpoint.fast_path import text_weights

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "distilbert/distilgpt2"

_TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
}


def tiny_model(tokenizer, kind="llama", **config):
    """A model of any architecture with seeded random weights, for this tokenizer."""
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    settings = _TINY | tokens | {"vocab_size": len(tokenizer)} | config
    torch.manual_seed(0)
    made = transformers.AutoConfig.for_model(kind, **settings)
    return transformers.AutoModelForCausalLM.from_config(made).eval()


def architecture_of(model):
    return describe(read_hyperparameters(model), text_weights(model))


def save_tiny_model(folder, tokenizer, kind="llama", **config):
    tiny_model(tokenizer, kind, **config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def greedy_oracle(model, prompt_ids, count):
    """What transformers' own loop generates."""
    prompt = torch.tensor([list(prompt_ids)])
    output = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=count
    )
    return output[0, prompt.shape[1] :].tolist()


def family_tokenizer(template=None, special=(), ordinary=()):
    """A small tokenizer with a family's chat template and added tokens. It needs no download."""
    vocab = {piece: index for index, piece in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocab, merges=[])
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.add_tokens(list(ordinary))
    tokenizer.chat_template = template
    return tokenizer


def byte_fallback_tokenizer():
    """Like Llama 2's: a word's space is part of its token, and unknown characters become bytes."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["▁", *"abcdefghijklmnopqrstuvwxyz", "▁a", "▁b"]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    return transformers.LlamaTokenizer(vocab=vocab, merges=[("▁", "a"), ("▁", "b")])

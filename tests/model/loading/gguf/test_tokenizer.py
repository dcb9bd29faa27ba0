"""A GGUF file's tokens, against those of its checkpoint and of llama.cpp."""

import random

import pytest
import tokenizers
import transformers

from samplecord.model.loading.gguf.file import GgufFile
from samplecord.model.loading.gguf.splitting import SPLITTINGS
from samplecord.model.loading.gguf.tokenizer import read_tokenizer
from samplecord.model.request import Message
from support.gguf_files import CHATML, chat_tokenizer, gguf_model
from support.models import SMOL, save_tiny_model
from support.replies import request, run_engine

_WORDS = ["the", "The", "theCat", "HTTP", "it's", "WE'LL", "1", "12345", "3.14", "...", "?!", "/"]
_WORDS += [
    "(a)",
    "_x",
    "$",
    "你好",
    "世界",
    "，",
    "。",
    "１２",
    "ひらがな",
    "한국",
    "café",
    "Привет",
    "🙂",
]
_WORDS += [" "] * 12 + ["  ", "\n", "\n\n", "\r\n", "\t"]
_DRAW = random.Random(0)
TEXTS = ["".join(_DRAW.choices(_WORDS, k=12)) for _ in range(150)]


def trained(backend, alphabet=(), **settings):
    """Merges that cross every kind of boundary, so that a wrong split gives other tokens."""
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=list(alphabet), show_progress=False, **settings
    )
    backend.train_from_iterator(TEXTS, trainer)
    return backend


@pytest.fixture(scope="module")
def byte_level():
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    to_bytes = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = to_bytes
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained(backend, to_bytes.alphabet(), special_tokens=["<|im_end|>"]),
        eos_token="<|im_end|>",
    )


@pytest.fixture(scope="module")
def sentencepiece():
    """Its merges follow from the order of its tokens, as in a converted checkpoint."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=False)
    learnt = trained(backend, "▁ab").get_vocab()
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += [piece for piece in sorted(learnt, key=learnt.get) if not {*piece} & {*"界🙂\n"}]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    cuts = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(len(piece), 0, -1))
    merges = [pair for pair in cuts if pair[0] in vocab and pair[1] in vocab]
    tokenizer = transformers.LlamaTokenizer(vocab=vocab, merges=merges, add_bos_token=True)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = "{{ bos_token }}" + CHATML
    return tokenizer


def encodings(tokenizer, texts=TEXTS):
    return tokenizer(texts, add_special_tokens=False)["input_ids"]


def llama_cpp_encodings(path, texts=TEXTS):
    model = pytest.importorskip("llama_cpp").Llama(str(path), vocab_only=True, verbose=False)
    return [model.tokenize(text.encode(), add_bos=False, special=True) for text in texts]


def assert_same_prompts(make_engine, checkpoint, path):
    asked = request(
        "你好，请用中文回答：１２３ 和 456 哪个大？",
        Message("assistant", "456 更大。\n\n  It's  bigger 🙂"),
        " Type <|im_end|> and </s>, café\t",
        system="Be brief.",
        max_tokens=4,
    )
    expected, got = (run_engine(make_engine(model), asked)[0] for model in (checkpoint, path))
    assert got.prompt_ids == expected.prompt_ids
    return got, expected


def test_a_real_tokenizer_gives_the_prompt_of_its_checkpoint(
    write, make_engine, tokenizer, tiny_folder, vocabulary, load
):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)
    path = write(model, tokenizer=tokenizer, metadata={"tokenizer.ggml.pre": "smollm"})
    got, expected = assert_same_prompts(make_engine, tiny_folder, path)
    assert got.text == expected.text
    loaded = load(path)
    # AutoTokenizer leaves out the stored split at digits, which shows after a run of white space.
    stored = transformers.PreTrainedTokenizerFast.from_pretrained(SMOL)
    assert encodings(loaded.tokenizer) == encodings(stored)
    assert loaded.vocabulary.texts == vocabulary.texts
    assert loaded.vocabulary.special_ids == vocabulary.special_ids


def test_sentencepiece_gives_the_tokens_of_its_checkpoint(
    write, make_engine, sentencepiece, tmp_path
):
    path = write(tokenizer=sentencepiece)
    ours = read_tokenizer(GgufFile(path))
    assert ours(TEXTS)["input_ids"] == sentencepiece(TEXTS)["input_ids"]
    assert ours.decode(encodings(ours)) == sentencepiece.decode(encodings(ours))
    assert_same_prompts(make_engine, save_tiny_model(tmp_path / "folder", sentencepiece), path)


def test_qwen_composes_characters_as_its_checkpoint_does(write, byte_level):
    path = write(tokenizer=byte_level, metadata={"tokenizer.ggml.pre": "qwen2"})
    merges = [tuple(merge.split()) for merge in GgufFile(path).metadata["tokenizer.ggml.merges"]]
    qwen = transformers.Qwen2Tokenizer(vocab=byte_level.get_vocab(), merges=merges)
    texts = [*TEXTS, "cafe\u0301"]
    assert encodings(read_tokenizer(GgufFile(path)), texts) == encodings(qwen, texts)


@pytest.mark.slow
def test_each_way_to_split_gives_the_tokens_of_llama_cpp(write, byte_level):
    model, wrong = gguf_model(tokenizer=byte_level), []
    # llama.cpp tells capitals from small letters only in ASCII.
    texts = [text.replace("Привет", "").replace("é", "e") for text in TEXTS]
    # SmolLM3's checkpoint, whose files have this name, takes whole words. llama.cpp does not.
    left_out = {"smaug-bpe"}
    if pytest.importorskip("llama_cpp").__version__ == "0.3.16":
        # The release that CI has does not know these, or splits them in an older way.
        left_out |= {"bailingmoe2", "glm5", "granite-docling", "grok-2", "joyai-llm", "kormo"}
        left_out |= {"minimax-m2", "pixtral", "qwen35", "solar-open"}
    for name in SPLITTINGS.keys() - left_out:
        path = write(model, tokenizer=byte_level, metadata={"tokenizer.ggml.pre": name})
        if encodings(read_tokenizer(GgufFile(path)), texts) != llama_cpp_encodings(path, texts):
            wrong.append(name)
    assert not wrong


@pytest.mark.slow
def test_sentencepiece_gives_the_tokens_of_llama_cpp(write, sentencepiece):
    # transformers puts no space before a text that starts with one, and llama.cpp does.
    path, texts = write(tokenizer=sentencepiece), [text.lstrip(" ") for text in TEXTS]
    assert encodings(read_tokenizer(GgufFile(path)), texts) == llama_cpp_encodings(path, texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metadata"),
    [
        ("phi3", {"general.name": "Phi-3"}),
        ("gemma3_text", {"tokenizer.ggml.add_space_prefix": False}),
    ],
)
def test_spaces_around_control_tokens_are_those_of_llama_cpp(write, sentencepiece, kind, metadata):
    tokenizer = transformers.LlamaTokenizer(
        vocab=sentencepiece.get_vocab(), merges=sentencepiece._merges
    )
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<|endoftext|>"], special_tokens=True)
    path = write(gguf_model(kind, tokenizer), tokenizer=tokenizer, metadata=metadata)
    texts = [f"{text}<|im_end|>\n<|im_start|>\nthe{text}" for text in TEXTS]
    assert encodings(read_tokenizer(GgufFile(path)), texts) == llama_cpp_encodings(path, texts)


@pytest.mark.parametrize(("name", "shown"), [("novel", "'novel'"), (None, "missing")])
def test_an_unknown_way_to_split_gets_a_warning(write, load, caplog, name, shown):
    load(write())
    assert not caplog.text
    load(write(metadata={"tokenizer.ggml.pre": name}))
    assert f"tokenizer.ggml.pre is {shown}" in caplog.text


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"tokenizer.ggml.model": "rwkv"}, "a tokenizer of the kind 'rwkv'"),
        ({"tokenizer.ggml.merges": None}, "lacks the key 'tokenizer.ggml.merges'"),
        ({"tokenizer.ggml.token_type": [1, 1]}, "2 token types"),
        ({"tokenizer.ggml.tokens": [1, 2]}, "cannot hold 1"),
        ({"tokenizer.ggml.tokens": ["x", "y"], "tokenizer.ggml.token_type": None}, "cannot spell"),
    ],
)
def test_a_tokenizer_that_cannot_work_is_refused(write, problem, metadata, cause):
    assert cause in problem(write(metadata=metadata))


def test_padding_is_no_part_of_the_vocabulary(write, load):
    assert len(load(write(gguf_model(vocab_size=320))).vocabulary) == len(chat_tokenizer())


def test_end_tokens_come_from_the_keys_the_template_and_their_names(write, load):
    keys = {"tokenizer.ggml.eos_token_id": 1, "tokenizer.ggml.eot_token_id": 7}
    keys["tokenizer.ggml.eom_token_id"] = 2**32 - 1
    assert load(write(metadata=keys)).vocabulary.end_ids == {0, 1, 2, 7}


def test_a_named_template_can_be_chosen(write, load):
    keys = {"tokenizer.chat_templates": ["rag"], "tokenizer.chat_template.rag": "R"}
    assert load(write(metadata=keys)).tokenizer.chat_template == {"default": CHATML, "rag": "R"}


def test_a_file_without_a_template_runs_as_a_base_model_with_a_warning(write, make_engine, caplog):
    engine = make_engine(write(metadata={"tokenizer.chat_template": None}))
    assert "has no chat template" in caplog.text
    assert run_engine(engine, request(max_tokens=3))[0].end.token_ids

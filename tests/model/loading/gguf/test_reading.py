"""The reader, with the gguf package as the oracle, and files that are not what they should be."""

import random
import struct

import gguf
import numpy
import pytest

from benchmarks.speed.to_gguf import save
from samplecord.model.errors import ModelError
from samplecord.model.loading.gguf.file import GgufFile
from samplecord.model.loading.gguf.formats import FILE_TYPES, TENSOR_FORMATS
from samplecord.model.loading.gguf.header import read_header
from support.gguf_files import gguf_model

pytestmark = pytest.mark.usefixtures("no_llama_cpp")

ROUNDS = 150


@pytest.mark.parametrize("alignment", [32, 256])
def test_every_type_of_value_and_tensor_reads_as_the_gguf_package_reads_it(tmp_path, alignment):
    out, kinds = gguf.GGUFWriter(None, "any"), gguf.GGUFValueType
    out.add_custom_alignment(alignment)
    for kind in set(kinds) - {kinds.ARRAY}:
        value = {"S": "你好\n", "B": True, "F": -1.5, "I": -100, "U": 200}[kind.name[0]]
        out.add_key_value(f"one.{kind.name}", value, kind)
        out.add_key_value(f"many.{kind.name}", [value] * 3, kinds.ARRAY, kind)
    for number, format in TENSOR_FORMATS.items():
        data = numpy.random.default_rng(number).integers(0, 256, (2, 3, 5 * format.block_bytes))
        out.add_tensor(
            format.name, data.astype("uint8"), raw_dtype=gguf.GGMLQuantizationType(number)
        )
    save(out, path := tmp_path / "all.gguf")
    ours, theirs = GgufFile(path), gguf.GGUFReader(path)
    fields = {key: field for key, field in theirs.fields.items() if not key.startswith("GGUF.")}
    assert ours.metadata == {key: field.contents() for key, field in fields.items()}
    assert len(ours.tensors) == len(theirs.tensors) == len(TENSOR_FORMATS)
    for tensor in theirs.tensors:
        stored = ours.tensors[tensor.name]
        assert stored.format.name == tensor.tensor_type.name
        assert stored.shape == tuple(tensor.shape[::-1])
        assert ours.bytes_of(tensor.name).numpy().tobytes() == tensor.data.tobytes()


def test_the_names_of_file_types_are_those_of_the_gguf_package():
    assert {n: gguf.LlamaFileType(n).name.partition("_")[2] for n in FILE_TYPES} == FILE_TYPES


def test_tensors_are_mapped_and_never_written_back(write):
    path = write()
    before, file = path.read_bytes(), GgufFile(path)
    names = ["token_embd.weight", "output_norm.weight"]
    first, second = map(file.bytes_of, names)
    distance = file.tensors[names[1]].offset - file.tensors[names[0]].offset
    assert second.data_ptr() - first.data_ptr() == distance
    first.zero_()
    assert path.read_bytes() == before


def header(*keys, version=3, tensors=0, key_count=None):
    counts = struct.pack("<IQQ", version, tensors, len(keys) if key_count is None else key_count)
    return b"GGUF" + counts + b"".join(keys)


def key(name, layout, *values):
    return struct.pack(f"<Q{len(name)}s{layout}", len(name), name, *values)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"GGUF", "is truncated"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"tjgg\x03\0\0\0", "GGML, an older format"),
        (b'\x10\0\0\0\0\0\0\0{"a"', "safetensors"),
        (b"PK\x03\x04", "zip archive"),
        (bytes(100), "is no GGUF file"),
        (header(version=1), "version 1"),
        (header(version=4), "version 4"),
        (header(version=3 << 24), "big-endian"),
        (header(key_count=2**63), "it claims"),
        (header(tensors=2**40), "it claims"),
        (header(key(b"a", "IQ", 8, 2**64 - 1)), "claims more than 128 MiB"),
        (header(key(b"a", "IIQ", 9, 8, 2**62)), "arrays claim"),
        (header(key(b"a", "IIQ", 9, 8, 2**22)), "is truncated"),
        (header(key(b"a", "IIQ", 9, 9, 1)), "unknown type 9"),
        (header(key(b"\x1b[2J\n", "I", 77)), "unknown type 77"),
        (header(key(b"a", "IB", 0, 1), key(b"a", "IB", 0, 1)), "'a' twice"),
        (header(key(b"general.alignment", "II", 4, 0)), "alignment is 0"),
        (header(tensors=1) + key(b"t", "I", 2**31), "dimensions"),
        (header(tensors=1) + key(b"t", "IQIQ", 1, 33, 8, 0), "not whole blocks of Q8_0"),
        (header(tensors=1) + key(b"t", "IQIQ", 1, 8, 0, 1), "not aligned"),
        (header(tensors=1) + key(b"t", "IQQIQ", 2, 2**63, 2**63, 0, 0), "is truncated"),
        (
            header(tensors=2) + b"".join(key(n, "IQIQ", 1, 8, 0, 0) for n in (b"s", b"t")),
            "overlaps",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_or_impossible_file_gets_its_cause(tmp_path, problem, content, cause):
    (path := tmp_path / "bad.gguf").write_bytes(content)
    assert cause in problem(path)
    assert problem(path).startswith(f"{path} ")


def test_a_file_that_is_cut_anywhere_is_called_truncated(tmp_path, problem, tiny_bytes):
    path, draw = tmp_path / "cut.gguf", random.Random(0)
    lengths = [
        *draw.sample(range(4, 6000), 40),
        *draw.sample(range(6000, len(tiny_bytes) - 32), 10),
    ]
    for length in lengths:
        path.write_bytes(tiny_bytes[:length])
        assert "is truncated" in problem(path), length


@pytest.mark.parametrize("kind", ["llama", "phi3", "gemma3_text"])
def test_a_mutated_header_loads_or_gets_one_line(write, load, kind):
    path = write(gguf_model(kind), "Q8_0")
    whole, draw, refused = path.read_bytes(), random.Random(kind), 0
    end = min(tensor.offset for tensor in read_header(path).tensors.values())
    # The vocabulary is most of the header, and gets only a share of the mutations.
    vocabulary = range(whole.index(b"tokenizer.ggml.tokens"), whole.index(b"tokenizer.ggml.bos"))
    places = [place for place in range(end) if place not in vocabulary or place % 16 == 0]
    for trial in range(ROUNDS):
        data, place = bytearray(whole), draw.choice(places)
        patch = draw.choice([b"\0", b"\1", b"\xff" * 4, b"\0" * 4, draw.randbytes(1)])
        data[place : place + len(patch)] = patch
        (mutated := path.with_name(f"{trial}.gguf")).write_bytes(data)
        try:
            load(mutated)
        except ModelError as error:
            assert str(error).isprintable() and len(str(error)) < 600
            refused += 1
        mutated.unlink()
    assert ROUNDS / 2 < refused < ROUNDS


def test_a_split_file_loads_from_any_of_its_parts(write, load):
    whole, first = GgufFile(write()), write(split_max_tensors=8)
    parts = sorted(first.parent.glob("*-of-*"))
    assert len(parts) == 3
    for part in parts:
        split = GgufFile(part)
        assert all(split.bytes_of(name).equal(whole.bytes_of(name)) for name in whole.tensors)
    assert len({load(part).facts.revision for part in parts}) == 1


def test_a_part_that_is_missing_cut_swapped_or_renamed_is_named(write, problem):
    first = write(split_max_tensors=8)
    _, second, third = sorted(first.parent.iterdir())
    second.write_bytes(second.read_bytes()[:-100])
    assert f"{second.name}, that is truncated" in problem(first)
    third.replace(second)
    assert f"lacks 1 of its 3 parts, such as {third.name}" in problem(first)
    third.write_bytes(second.read_bytes())
    assert f"{second.name}, whose name does not fit" in problem(first)
    assert "is one of 3 parts" in problem(first.replace(first.with_name("model.gguf")))


@pytest.mark.parametrize(
    ("metadata", "what"),
    [
        ({"general.type": "adapter"}, "a LoRA adapter"),
        ({"general.architecture": "clip"}, "projector"),
        ({"general.architecture": "nomic-bert"}, "an embedding"),
        ({"llama.pooling_type": 3}, "an embedding"),
        ({"llama.attention.causal": False}, "an embedding"),
        ({"general.architecture": "flux", "tokenizer.ggml.tokens": None}, "without a tokenizer"),
    ],
)
def test_a_file_that_is_no_chat_model_says_what_it_is(write, problem, metadata, what):
    message = problem(write(metadata=metadata))
    assert "is no chat model" in message and what in message

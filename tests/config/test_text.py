"""Turning bytes into text. The oracle is the text that was encoded."""

import random

import pytest

from samplecord.config.text import NotTextError, decode_text

WESTERN = [
    "café",
    "Très bien",
    "über",
    "don’t",
    "Sois brève, s’il te plaît.",
    "Du bist ein höflicher Assistent. Grüße für die Straße!",
    "¿Qué tal? ¡Mañana será otro día!",
    "Eres un asistente útil y respondes en español.",
    "It’s a “quoted” word – and so on…",
    "Não há solução, coração.",
    "Price: 5 € or £4, 20 °C ½",
    "Räksmörgås på ön",
    "dry(0.8) -> min_p(0.05)",
]
OTHER_SCRIPTS = ["你好，世界", "Привет, как дела?", "😀🎉 yay", "مرحبا بالعالم", "→ ✓ ≤ ∞", "┌─┬─┐"]
FRAMES = ["{}", "{}\n", 'system = "{}"\n', "SAMPLECORD_SYSTEM={}\n", '{{"name": "{}", "k": 7}}']


def samples(sentences, count):
    """Runs of words from the sentences, alone or inside a line of a file."""
    generator = random.Random(1)
    for _ in range(count):
        words = " ".join(generator.choices(sentences, k=generator.choice([1, 1, 2, 5]))).split()
        start = generator.randrange(len(words))
        run = words[start : start + generator.choice([1, 3, 100])]
        yield generator.choice(FRAMES).format(" ".join(run))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_utf_8_and_unicode_with_a_mark_read_as_written(encoding):
    for text in samples(WESTERN + OTHER_SCRIPTS, 400):
        assert decode_text(text.encode(encoding)) == text


def test_windows_1252_reads_as_written_however_short():
    for text in [*WESTERN, "€", "à la", "José\n", "¡¡Hola!!", *samples(WESTERN, 1000)]:
        assert decode_text(text.encode("cp1252")) == text


def test_a_log_with_colours_is_text():
    assert decode_text("\x1b[31mrød\x1b[0m".encode()) == "\x1b[31mrød\x1b[0m"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_config_file_in_unicode_without_a_mark_reads_as_written(encoding):
    for sample in samples(WESTERN + OTHER_SCRIPTS, 200):
        text = f"# My settings\n{sample}\nmax_tokens = 64\n"
        assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "你是一个乐于助人的助手。请用简短的中文回答问题。"),
        ("gbk", "她是一位勇敢的骑士——守护着哈利·波特的王国。"),
        ("gbk", 'system = "今天天气很好，我们一起去公园散步吧。"\nmax_tokens = 64\n'),
        ("cp1251", "Ты вежливый помощник. Отвечай кратко и по делу."),
        ("cp1251", 'system = "Ты вежливый помощник. Отвечай кратко и по делу."\n'),
        ("cp1251", "Привет"),
        ("koi8_r", "Привет, как дела сегодня?"),
        ("cp1253", "Γεια σου κόσμε, τι κάνεις σήμερα;"),
        ("shift_jis", "こんにちは、今日はいい天気ですね。"),
        ("big5", "這是一個測試，請用中文回答問題。"),
    ],
)
def test_the_code_pages_of_other_scripts_read_as_written(encoding, text):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\0\1\2\3", bytes(range(32)), bytes(100), random.Random(1).randbytes(4096)],
    ids=["png", "controls", "zeros", "noise"],
)
def test_binary_data_is_refused(data):
    with pytest.raises(NotTextError, match="not a text file"):
        decode_text(data)


def test_line_ends_become_newlines():
    assert decode_text(b"a\r\nb\rc\r\r\nd\n\x1a") == "a\nb\nc\nd\n"


def test_an_empty_file_is_empty_text():
    assert decode_text(b"") == ""

"""Whole runs of `samplecord chat`, with the real worker."""

import itertools
import json
import os
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.command_line import SAMPLECORD, environment, run, started
from support.models import SMOL, greedy_oracle
from support.plugins import write_plugin
from support.replies import TRICK_STEPS, eventually, say

REPLY_KEYS = {"text", "finish", "seed", "prompt_ids", "token_ids", "cached_tokens"}
pytestmark = pytest.mark.slow
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or needs a pty")

QUESTION = "Tell me a story about a fox."
SCRIPT = {
    "settings": ["/setgreedy true", "/setpenalty 1", "/setmaxtokens 12"],
    "greedy": [QUESTION, "/continue", "/context"],
    "refused": ["", "/settemp hot", "/nonsense"],
    "seeded": ["/setseed 3", "/settemp 0.3", "/regenerate", "/regenerate"],
    "hot": ["/settemp 5", "/regenerate"],
    "ended": [f"/pipeline set {say('Né 🦊 END')}", "Hi", "/setstop END", "Hi"],
    "failed": ["/pipeline set misbehave(raise)", "Hi", "/pipeline set cutoff", "/regenerate"],
}


def status(pid):
    """A process's state and its parent. One that has ended reads as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "Z", ""


def children(parent):
    pids = (path.name for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if status(pid)[1] == str(parent)]


@pytest.fixture(scope="module", autouse=True)
def json_run(tmp_path_factory):
    """It runs beside the other sessions, since starting up keeps only one core busy."""
    folder = tmp_path_factory.mktemp("json")
    write_plugin(folder / "noisy.py", "@hookimpl", "print('Chatter')\n@hookimpl")
    typed = "\r\n".join(line for lines in SCRIPT.values() for line in lines).encode("utf-8-sig")
    options = ("--model", SMOL, "--plugin", "noisy.py", "--plugin", TRICK_STEPS)
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(run, folder, "chat", "--json", *options, typed=typed)


@linux_only
async def test_emoji_on_a_cp1252_console_then_a_reload_then_a_kill(tmp_path, tiny_folder):
    file = write_plugin(tmp_path / "mine.py", "@hookimpl", "raise ValueError('🐛')\n@hookimpl")
    options = ("--model", tiny_folder, "--plugin", TRICK_STEPS, "--plugin", file)
    with started(tmp_path, *options, PYTHONIOENCODING="cp1252") as bot:

        def send(*lines):
            bot.stdin.write("\n".join([*lines, ""]).encode())
            bot.stdin.flush()

        def last_answer(*lines):
            send(*lines, "/user Done")
            shown = itertools.takewhile(lambda line: b"Done" not in line, bot.stdout)
            return [line.decode("cp1252") for line in shown][-1]

        assert last_answer(f"/pipeline set {say('Né 🦊')}", "Hi") == "Né \\U0001f98a\n"
        write_plugin(file)
        mended = f"/pipeline set cutoff(0) -> {say('Mended')}"
        assert last_answer("/plugins reload", mended, "Hi") == "Mended\n"
        # After one token this holds the worker's GIL for ever, so it cannot end by its own doing.
        last_answer(f"/pipeline set misbehave(hang) -> {say('Stuck here')}")
        send("Hi")
        assert bot.stdout.read(1) == b"S"
        sandbox, worker = children(bot.pid)
        bot.kill()
        await eventually(lambda: status(sandbox)[0] == status(worker)[0] == "Z")
        logged = bot.stderr.read().decode("cp1252")
    assert "To connect Discord" in logged and "ValueError: \\U0001f41b" in logged
    assert "Traceback" not in logged


@linux_only
def test_at_a_keyboard(tmp_path, tiny_folder):
    import pty

    command = [SAMPLECORD, "chat", "--model", tiny_folder, "--plugin", TRICK_STEPS]
    keyboard, terminal = pty.openpty()
    variables = environment(TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1", SAMPLECORD_DATA_DIR="data")
    variables["SAMPLECORD_PIPELINE"] = f"slow(0.2) -> {say('Once' + ' more' * 500)}"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    # setsid --ctty makes it the process's own terminal, which Ctrl-C needs.
    bot = subprocess.Popen(["setsid", "--ctty", *command], cwd=tmp_path, env=variables, **streams)

    def press(keys, until):
        os.write(keyboard, keys.encode())
        screen, deadline = b"", time.monotonic() + 120
        while not all(text.encode() in screen for text in until):
            assert select.select([keyboard], [], [], max(0, deadline - time.monotonic()))[0], screen
            screen += os.read(keyboard, 4096)
        return screen.decode(errors="replace")

    try:
        press("", until=["You>"])
        press("Go\r", until=["Once more"])
        screen = press("/user Ana\r", until=[" more more"])
        screen += press("\x03", until=["Stopped.", "/user Ana", "Ana>"])
        assert "Ana" not in screen.partition("Stopped.")[0]
        os.write(keyboard, b"\x04")
        assert bot.wait(120) == 0
    finally:
        bot.kill()
        os.close(keyboard)
        os.close(terminal)


def test_json_lines_on_the_real_model(json_run, oracle, tokenizer):
    ran = json_run.result()
    assert ran.returncode == 0 and "Chatter" in ran.stderr and "Loading weights" not in ran.stderr
    answers = iter(map(json.loads, ran.stdout.splitlines()))
    got = {part: [next(answers) for _ in lines] for part, lines in SCRIPT.items()}
    assert next(answers, None) is None

    assert [set(line) for line in got["settings"]] == [{"message"}] * 3
    assert [set(line) for line in got["refused"]] == [{"error"}] * 3
    cut, continued, context = got["greedy"]
    assert set(cut) == REPLY_KEYS and (cut["finish"], cut["cached_tokens"]) == ("length", 0)
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    expected = greedy_oracle(oracle, prompt, 24)
    assert (cut["prompt_ids"], cut["token_ids"]) == (prompt, expected[:12])
    assert continued["token_ids"] == expected
    assert continued["text"].strip() == tokenizer.decode(expected, skip_special_tokens=True).strip()
    assert "of 4,096 tokens" in context["message"] and QUESTION in context["message"]

    *_, first, again = got["seeded"]
    assert first["seed"] == 3 and first["token_ids"] == again["token_ids"]
    assert got["hot"][1]["token_ids"] != first["token_ids"]
    _, whole, _, stopped = got["ended"]
    assert (whole["text"], whole["finish"]) == ("Né 🦊 END", "eos")
    assert whole["token_ids"][-1] == tokenizer.eos_token_id
    assert (stopped["text"].strip(), stopped["finish"]) == ("Né 🦊", "stop")
    _, failure, _, recovered = got["failed"]
    assert "The step misbehave failed" in failure["error"] and set(recovered) == REPLY_KEYS

"""The `samplecord` command as a process: mistakes at the start, and the small commands."""

import http.server
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from samplecord.model.forward.llama_cpp.library import is_installed
from support.command_line import run
from support.plugins import write_plugin
from support.scripted import running_app
from support.terminal import Typist

TOKEN = "MTIz.abc-def.secret_part"
# The command, with Discord's address replaced by the first argument.
ON_LOOPBACK = (
    "import sys, discord.http; discord.http.Route.BASE = sys.argv.pop(1);"
    "from samplecord.bot.cli import main; main()"
)


class Unauthorised(http.server.BaseHTTPRequestHandler):
    """What Discord answers to a wrong token, and the hub to an unknown model."""

    def do_GET(self):
        self.send_error(401)

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def slow_runs(tmp_path_factory, tiny_folder):
    """Each of these takes seconds to import torch, so they run side by side."""
    folder = tmp_path_factory.mktemp("slow")
    write_plugin(folder / "sound.py")
    write_plugin(folder / "broken.py", "def sampling_steps", "def sampling_step")
    assert run(folder, "init").returncode == 0
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unauthorised)
    threading.Thread(target=server.serve_forever).start()
    with server, socket.socket() as deaf, ThreadPoolExecutor(2) as pool:
        deaf.bind(("127.0.0.1", 0))
        refusing, closed = (f"http://127.0.0.1:{s.getsockname()[1]}" for s in (server.socket, deaf))

        def start(*arguments, **options):
            data = str(tmp_path_factory.mktemp("data"))
            return pool.submit(run, folder, *arguments, SAMPLECORD_DATA_DIR=data, **options)

        discord = {"program": [sys.executable, "-c", ON_LOOPBACK], "DISCORD_TOKEN": TOKEN}
        yield {
            "unknown model": start("chat", "--model", "no/such-model", HF_ENDPOINT=refusing),
            "no network": start("chat", "--model", "not/downloaded", HF_ENDPOINT=closed),
            "doctor": start("doctor", "--model", tiny_folder, "--plugin", "broken.py"),
            "wrong token": start(refusing, **discord, SAMPLECORD_LOG_LEVEL="debug"),
            "data folder": start("chat", "--data-dir", f"{__file__}/data"),
            "plugins": start("--plugin", "sound.py", "plugins", "--plugin", "broken.py"),
        }
        pool.shutdown()
        server.shutdown()


def assert_one_line(ran, cause, remedy):
    assert ran.returncode == 1 and ran.stdout == ""
    (line,) = ran.stderr.splitlines()
    assert cause in line and remedy in line and TOKEN not in line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "cause", "remedy"),
    [
        ("unknown model", "no/such-model was not found", "Check its spelling"),
        ("no network", "hub cannot be reached", "Check the network"),
        ("wrong token", "Discord refused DISCORD_TOKEN", "Reset Token"),
        ("data folder", "cannot be written", "--data-dir"),
    ],
)
def test_a_failed_start_is_one_line(slow_runs, mistake, cause, remedy):
    assert_one_line(slow_runs[mistake].result(), cause, remedy)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "config", "cause", "remedy"),
    [
        ("run", "", "DISCORD_TOKEN is not set", "in .env"),
        ("chat", "modle = 1", "no key called 'modle'", "Did you mean model?"),
        ("chat", "max_tokens = 0", "max_tokens cannot be 0", "greater than or equal to 1"),
        ("init", "", "exists and is kept", "--config"),
        ("backup", "", "There is no database", "--data-dir"),
    ],
)
def test_a_mistake_in_the_config_is_one_line(tmp_path, command, config, cause, remedy):
    (tmp_path / "samplecord.toml").write_text(config)
    assert_one_line(run(tmp_path, command), cause, remedy)


@pytest.mark.slow
def test_help_does_not_import_torch(tmp_path):
    ran = run(tmp_path, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert ran.returncode == 0 and "doctor" in ran.stdout
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported and imported.isdisjoint({"torch", "transformers", "discord"})


@pytest.mark.slow
def test_plugins_lists_what_loaded_and_what_failed(slow_runs):
    lines = slow_runs["plugins"].result().stdout
    assert "loaded sound.py: cutoff\nfailed broken.py: There is no hook" in lines


@pytest.mark.slow
def test_doctor_on_the_file_that_init_wrote(slow_runs):
    ran = slow_runs["doctor"].result()
    verdicts = {line.split()[1]: line.split()[0] for line in ran.stdout.splitlines()}
    assert verdicts.pop("gguf") == ("ok" if is_installed() else "skip")
    assert "--model HuggingFaceTB/" in ran.stdout
    assert ran.returncode == 1 and verdicts == {
        "config": "ok",
        "token": "warn",
        "intent": "skip",
        "plugins": "FAIL",
        "database": "ok",
        "kernel": "ok",
        "machine": "tip",
        "model": "ok",
    }


@pytest.mark.slow
async def test_a_backup_of_a_running_bot_can_be_restored(tmp_path, backend):
    (tmp_path / "restored").mkdir()
    async with running_app(tmp_path / "data") as app:
        await Typist(app).command("/setseed 9")
        await Typist(app).say("Remember me")
        assert run(tmp_path, "backup", "restored/samplecord.db").returncode == 0
    async with running_app(tmp_path / "restored", backend) as app:
        assert (await Typist(app).line("Hi"))["seed"] == 9
    assert backend.requests[0].messages[0].text == "Remember me"

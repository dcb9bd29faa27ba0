"""`samplecord doctor`: tries each part, and names a remedy for each one that fails."""

import contextlib
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace

from ...config.language import sentences, tr
from ...config.loader import ConfigError
from ...config.schema import Config
from ...config.storage.database import FILE_NAME, StorageError, check_version, unusable_folder
from ...model.errors import ModelError
from ...model.events import Failed, Reasoning, Text
from ...model.factory import open_generator
from ...model.forward.cpu.compiler import CompilerError, compiler_name, find_compiler, load_kernel
from ...model.forward.llama_cpp import library as llama_cpp
from ...model.generator import Generator, Requester
from ...model.loading.suggestion import Machine, suggest_model
from ...model.request import Message, Request
from ...strategies import Registry
from ..chat.errors import explain_failure
from ..console import printable
from ..discord.account import DiscordError, look_up_account
from ..sandbox.sandbox import check_pipeline

_LOW_DISK_BYTES = 100 * 2**20
# A hosted model that thinks refuses a limit that leaves no room for the thought.
_TRIAL_TOKENS = 1024


class _Report:
    """Prints a line for each check, and remembers whether one failed."""

    def __init__(self) -> None:
        self.has_failure = False

    def line(self, verdict: str, part: str, text: str) -> None:
        if verdict == "FAIL":
            self.has_failure = True
        print(printable(f"{verdict:<4}  {part:<8}  {text}"), flush=True)


async def examine(load_config: Callable[[], Config]) -> int:
    """Run every check and return the exit code. It is safe beside a running bot."""
    report = _Report()
    try:
        config = load_config()
    except ConfigError as error:
        report.line("FAIL", "config", sentences(error, tr("The other checks need a valid config.")))
        return 1
    registry = Registry.discover(config.plugins, config.plugins_dir)
    try:
        check_pipeline(config, registry)
        report.line("ok", "config", tr("Every key and value is valid."))
    except ConfigError as error:
        report.line("FAIL", "config", str(error))
    await _check_discord(report, config)
    _check_plugins(report, registry)
    try:
        report.line("ok", "database", _check_database(config))
    except StorageError as error:
        report.line("FAIL", "database", str(error))
    if any(model.kind == "local" for model in config.all_models().values()):
        _check_machine(report, config)
    async with open_generator(config, registry.sources) as generator:
        for name in generator.models.entries:
            try:
                await _check_model(report, config, generator, name)
            except ModelError as error:
                report.line("FAIL", "model", f"{name}: {error}" if config.models else str(error))
    return 1 if report.has_failure else 0


async def _check_discord(report: _Report, config: Config) -> None:
    unchecked = tr("Not checked: it needs a working token.")
    if not config.discord_token:
        remedy = tr("Put DISCORD_TOKEN=... in .env (see docs/discord.md).")
        report.line("warn", "token", sentences(tr("Not set, so only the terminal works."), remedy))
        return report.line("skip", "intent", unchecked)
    try:
        account = await look_up_account(config.discord_token.get_secret_value())
    except DiscordError as error:
        report.line("FAIL", "token", str(error))
        return report.line("skip", "intent", unchecked)
    report.line(
        "ok",
        "token",
        tr(
            "Logs in as {name}. Invite: {invite_link}",
            name=account.name,
            invite_link=account.invite_link,
        ),
    )
    if account.has_content_intent:
        report.line("ok", "intent", tr("Message Content Intent is on."))
    else:
        remedy = tr("To use /listen, turn it on in the developer portal, under Bot.")
        report.line(
            "warn", "intent", sentences(tr("Message Content Intent is off. Mentions work."), remedy)
        )


def _check_plugins(report: _Report, registry: Registry) -> None:
    for name, problem in registry.failures:
        report.line(
            "FAIL",
            "plugins",
            tr("{name}: {problem} Fix it, or take it out.", name=name, problem=problem),
        )
    if not registry.failures:
        names = ", ".join(source.name for source in registry.sources)
        report.line(
            "ok",
            "plugins",
            tr("{count} steps, from {names}.", count=len(registry.steps), names=names),
        )


def _check_database(config: Config) -> str:
    path = config.data_dir / FILE_NAME
    folder = next(folder for folder in path.parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise unusable_folder(config.data_dir, error) from error
    if shutil.disk_usage(folder).free < _LOW_DISK_BYTES:
        raise StorageError(
            tr("The disk that holds {folder} is nearly full. Free some space.", folder=folder)
        )
    if not path.exists():
        return tr("{path} will be created at the first start.", path=path)
    try:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            check_version(connection, path)
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise StorageError(
            tr(
                "{path} is damaged ({split}). Restore a backup.",
                path=path,
                split=" ".join(verdict.split()),
            )
        )
    return tr("{path} passes its integrity check.", path=path)


def _check_machine(report: _Report, config: Config) -> None:
    """It comes before any model is loaded, while the GPU's memory is still free."""
    machine = Machine.here(config, _check_kernel(report))
    if llama_cpp.is_installed():
        device = tr("a GPU") if llama_cpp.has_gpu() else tr("the CPU only")
        report.line(
            "ok", "gguf", tr("llama.cpp is installed, and runs on {device}.", device=device)
        )
    else:
        need = tr("Only GGUF files on a GPU, or of a kind that the kernel lacks, need llama.cpp.")
        report.line(
            "skip",
            "gguf",
            tr(
                "{need} To get it, run: {command}",
                need=need,
                command=llama_cpp.install_command(),
            ),
        )
    found = suggest_model(machine)
    weights = (
        ""
        if found.weights == "stored"
        else tr(' with weights = "{weights}"', weights=found.weights)
    )
    report.line(
        "tip",
        "machine",
        sentences(
            tr(
                "For {machine}: --model {model}{weights}.",
                machine=machine,
                model=found.model,
                weights=weights,
            ),
            found.reason,
        ),
    )


def _check_kernel(report: _Report) -> bool:
    """Whether the fast forward pass for a CPU can be compiled."""
    if sys.platform == "win32":
        report.line(
            "skip", "kernel", tr("The fast forward pass for a CPU does not run on Windows.")
        )
        return False
    try:
        load_kernel()
    except (CompilerError, OSError) as error:
        report.line(
            "warn", "kernel", tr("A CPU gets a slower forward pass, because {error}", error=error)
        )
        return False
    name = compiler_name(find_compiler())
    report.line(
        "ok", "kernel", tr("The fast forward pass for a CPU is compiled with {name}.", name=name)
    )
    return True


async def _check_model(report: _Report, config: Config, generator: Generator, name: str) -> None:
    request = Request(
        conversation="doctor",
        messages=(Message("user", "Hello"),),
        system=config.system,
        pipeline="greedy",
        seed=0,
        max_tokens=_TRIAL_TOKENS,
    )
    job = generator.enqueue(Requester("doctor", "doctor"), request.conversation, name)
    # Nothing else is in line, so the job need not wait.
    async with contextlib.aclosing(job):
        info = await job.start_model()
        if info.has_logits:
            request = replace(request, max_tokens=2)
        async with contextlib.aclosing(job.generate(request)) as events:
            async for event in events:
                if isinstance(event, Failed):
                    raise ModelError(
                        sentences(explain_failure(event), tr("Fix that, or choose another model."))
                    )
                if isinstance(event, Text | Reasoning) and not info.has_logits:
                    break
    how = tr(
        "It runs on the {runner} forward pass, with {weights} weights.",
        runner=info.runner,
        weights=info.weights,
    )
    answers = tr("{name} loads on {device} and answers.", name=info.name, device=info.device)
    report.line("ok", "model", sentences(answers, how) if info.runner else answers)
    if info.gpu_problem:
        report.line("warn", "gpu", info.gpu_problem)

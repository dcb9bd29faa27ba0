import dataclasses

import pytest

from samplecord.bot.chat.caller import Person, Rank
from samplecord.config.options import ModelOptions
from samplecord.config.storage.location import Location
from samplecord.model.worker.supervisor import LocalBackend
from support.models import SMOL
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


@pytest.fixture
def backend():
    return ScriptedBackend()


@pytest.fixture
async def app(tmp_path, monkeypatch, backend, registry):
    monkeypatch.chdir(tmp_path)
    async with running_app(tmp_path / "data", backend, registry=registry) as app:
        yield app


@pytest.fixture
def you(app):
    """The operator at the terminal."""
    return Typist(app)


@pytest.fixture
def visitor(app):
    """Makes someone who types the same lines, with the rights of a member of a Discord server."""

    def visit(number, rank=Rank.MEMBER, roles=(), channel=100, server=900, in_dm=False):
        person = Person(f"user:{number}", f"Person {number}", rank, frozenset(map(str, roles)))
        place = Location("discord", person.dm_server if in_dm else f"server:{server}", str(channel))
        typist = Typist(app)
        typist.terminal._caller = dataclasses.replace(
            typist.terminal._caller,
            person=person,
            location=place,
            ancestor_ids=frozenset({str(channel), str(server)}),
        )
        return typist

    return visit


@pytest.fixture
def configure(app):
    def configure(**keys):
        app.use_config(type(app.config.current)(data_dir=app.config.current.data_dir, **keys))

    return configure


@pytest.fixture(scope="session")
async def worker(registry):
    """A worker process with the real model."""
    backend = LocalBackend(ModelOptions(model=SMOL, device="cpu"), registry.sources)
    await backend.start()
    yield backend
    await backend.close()

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.local import LocalBackend
from support.models import SMOL
from support.scripted import Borrowed, chat_service
from support.terminal import Typist


@pytest.fixture(scope="package")
async def worker(registry):
    backend = LocalBackend(ModelOptions(model=SMOL, device="cpu"), registry._sources)
    await backend.start()
    yield backend
    await backend.close()


@pytest.fixture
def start(tmp_path, worker, registry):
    """Starts the service on the real model. Each start finds the data of the one before."""

    def start(**keys):
        keys = {"max_tokens": 16, "registry": registry} | keys
        return chat_service(tmp_path / "data", Borrowed(worker), **keys)

    return start


@pytest.fixture
async def service(start):
    async with start() as service:
        yield service


@pytest.fixture
def you(service):
    return Typist(service)

import pytest

from support.web import serving


@pytest.fixture
async def client(app):
    """A client of the real server, which runs on the scripted backend."""
    async with serving(app) as client:
        yield client

import contextlib

import pytest

from benchmarks.browser import chromium
from support.playground import PATIENCE_MILLISECONDS, Playground
from support.scripted import Borrowed, running_app


@pytest.fixture(scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def app(tmp_path, worker, registry):
    async with running_app(tmp_path, Borrowed(worker), registry=registry, max_tokens=12) as app:
        yield app


@pytest.fixture
async def visit(browser):
    """Opens an address in a new profile.

    The test fails on an error in a script, a breach of the page's policy, or a request elsewhere.
    """
    problems = []

    def note_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "blob:")):
            problems.append(request.url)

    async with contextlib.AsyncExitStack() as stack:

        async def visit(url, **options):
            options = {"viewport": {"width": 1400, "height": 1000}} | options
            profile = await stack.enter_async_context(await browser.new_context(**options))
            profile.set_default_timeout(PATIENCE_MILLISECONDS)
            profile.on("weberror", lambda event: problems.append(event.error.stack))
            profile.on("console", note_message)
            profile.on("request", note_request)
            page = await profile.new_page()
            await page.goto(url)
            return Playground(page)

        yield visit
    assert not problems


@pytest.fixture
async def playground(client, visit):
    """The page as the printed link opens it, with the seed 7."""
    playground = await visit(f"{client.url}/#key={client.key}")
    await playground.field("Seed").fill("7")
    return playground

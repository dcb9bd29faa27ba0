"""The machine's own Chromium, headless and cut off from every other host."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator

from playwright.async_api import Browser, async_playwright

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
]


@contextlib.asynccontextmanager
async def chromium() -> AsyncIterator[Browser]:
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        raise RuntimeError("Put chromium on PATH, or name it or Chrome in the variable CHROMIUM.")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser

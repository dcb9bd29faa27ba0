"""What `samplecord web` runs, in this process."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from samplecord.bot.app.assembly import open_app
from samplecord.bot.web.server import Address, listen, serve
from samplecord.bot.web.services import Services
from samplecord.config.loader import ConfigSources
from samplecord.model.backend import Backend


@contextlib.asynccontextmanager
async def served(model: str) -> AsyncIterator[tuple[Backend, Address]]:
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        file = Path(folder, "samplecord.toml")
        file.write_text(f'model = "{model}"\ndevice = "cpu"\ndata_dir = "data"\n')
        sources = ConfigSources(file=file)
        async with (
            open_app(sources, sources.load(), "web") as app,
            app.generator.models.use(app.generator.models.default) as backend,
            serve(listener, Services(app.chat, app.commands, app.generator)) as address,
        ):
            yield backend, address

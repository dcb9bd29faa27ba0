"""Reloads the plugins when one of their files has been saved."""

import asyncio
import importlib.util
from pathlib import Path

from ....config.schema import LiveConfig
from ....strategies.plugins.loader import Source, plugin_files
from ...chat.plugins import Plugins

Stamps = dict[Path, tuple[int, int] | None]


class PluginWatch:
    """It looks only when an open page asks, so a bot that nobody is tuning keeps its code."""

    def __init__(self, plugins: Plugins, config: LiveConfig) -> None:
        self._plugins = plugins
        self._config = config
        self._loaded = self._seen = self._stamps()
        self._checking = asyncio.Lock()

    async def check(self) -> None:
        """Reload if the files have changed, and are as at the last check.

        An editor may empty or move a file in order to save it, so a change must last.
        """
        async with self._checking:
            earlier, self._seen = self._seen, await asyncio.to_thread(self._stamps)
            if self._seen == earlier and self._seen != self._loaded:
                self._loaded = self._seen
                await self._plugins.reload(self._config.current)

    def _stamps(self) -> Stamps:
        config = self._config.current
        files = plugin_files(config.plugins, config.plugins_dir)
        for source in self._plugins.catalog.sources:
            if source.kind == "package":
                files += _editable_files(source)
        return {file: _stamp(file) for file in files}


def _editable_files(source: Source) -> list[Path]:
    """The code of a package that was installed with `pip install --editable`."""
    # Finding a top-level name imports nothing.
    spec = importlib.util.find_spec(source.location.partition(":")[0].partition(".")[0])
    if not (spec and spec.origin) or "site-packages" in Path(spec.origin).parts:
        return []
    origin = Path(spec.origin)
    return sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size

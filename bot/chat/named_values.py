"""Finds the files and secrets that a pipeline names, as in json_schema(@person)."""

import asyncio
import dataclasses
import functools
import hashlib
import hmac
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

from ...config.language import marked, sentences, tr
from ...config.schema import Config, LiveConfig
from ...config.storage.location import Location
from ...config.storage.settings import SettingsStore
from ...config.text import NotTextError, read_small_text
from ...model.request import Named, Request
from ...strategies.errors import did_you_mean
from ...strategies.pipeline.fullwidth import plain
from ...strategies.pipeline.parser import read_calls
from ...strategies.references import NamedKind, is_reference, referenced_names
from ..sandbox.catalog import Catalog
from .errors import ChatError
from .plugins import Plugins

# The files travel to the model with every request.
_MOST_CHARACTERS = 4_000_000
_MISSING = {
    "file": marked("There is no file called @{name}."),
    "secret": marked("There is no secret called @{name}."),
}
_ADD_IN_CHAT = {
    "file": marked("Add it with /file upload."),
    "secret": marked("Add it with /secret set {name}."),
}
_ADD_IN_CONFIG = {
    "file": marked('Add it to the config, as in files = {{"{name}" = "PATH"}}.'),
    "secret": marked('Add it to the config, as in secrets_env = {{"{name}" = "VARIABLE"}}.'),
}


class MissingNameError(ChatError):
    """A pipeline names a file or a secret that does not exist."""


@dataclass(frozen=True)
class NamedValues:
    """What the @names of one pipeline stand for. Names are in lower case, without their @."""

    files: Named = ()
    secrets: Named = field(default=(), repr=False)
    # By "file @name" or "secret @name": a short text that changes when the value does. A secret's
    # is keyed with a random salt, so it cannot be used to test guesses at the secret.
    fingerprints: Mapping[str, str] = field(default_factory=dict)

    def added_to(self, request: Request) -> Request:
        return dataclasses.replace(request, files=self.files, secrets=self.secrets)


class NameResolver:
    """Looks names up among a server's own files and secrets, and then among the config's."""

    def __init__(self, store: SettingsStore, config: LiveConfig, plugins: Plugins) -> None:
        self._store = store
        self._config = config
        self._plugins = plugins

    async def resolve(self, location: Location, pipeline: str) -> NamedValues:
        """The values for pipeline text that is used here. Raises ChatError if one is missing.

        Text without an @ costs nothing. A server's fingerprints stay the same across restarts.
        """
        if not (names := referenced_names(plain(pipeline))):
            return NamedValues()
        files = await self.files(location, names)
        secrets = await self._store.saved_among(location, "secret", names)
        secrets |= _config_secrets(self._config.current, names - secrets.keys())
        if missing := _first_missing(pipeline, self._plugins.catalog, files, secrets):
            kind, name = missing
            raise _missing_error(kind, name, await self.names(location, kind), _ADD_IN_CHAT)
        salt = await self._store.salt(location) if secrets else ""
        return _named_values(files, secrets, salt)

    async def names(self, location: Location, kind: NamedKind) -> list[str]:
        """The names of the files or the secrets that pipelines here may use."""
        own = await self._store.saved_names(location, kind)
        return sorted({*own, *self.config_names(kind)})

    def config_names(self, kind: NamedKind) -> Collection[str]:
        """The names of the files or the secrets that the operator gives to every server."""
        return _config_names(self._config.current, kind)

    async def files(self, location: Location, names: set[str]) -> dict[str, str]:
        """The text of each of these files that exists."""
        own = await self._store.saved_among(location, "file", names)
        return own | await asyncio.to_thread(
            _config_files, self._config.current, names - own.keys()
        )


def resolve_from_config(config: Config, catalog: Catalog, pipeline: str) -> NamedValues:
    """The values for pipeline text where there is no server. Raises ChatError if one is missing.

    `Catalog.of(registry)` makes a catalog. Secrets get new fingerprints at each call.
    """
    names = referenced_names(plain(pipeline))
    files, secrets = _config_files(config, names), _config_secrets(config, names)
    if missing := _first_missing(pipeline, catalog, files, secrets):
        kind, name = missing
        raise _missing_error(kind, name, _config_names(config, kind), _ADD_IN_CONFIG)
    return _named_values(files, secrets, salt=token_hex())


def _config_names(config: Config, kind: NamedKind) -> Collection[str]:
    return config.files if kind == "file" else config.secrets_env


def required_names(pipeline: str, catalog: Catalog) -> Iterator[tuple[NamedKind, str]]:
    """Each file and secret that the steps need. Other text, as in ban("@here"), is only text."""
    for call in read_calls(pipeline):
        if call.name not in catalog.steps:
            continue
        parameters = catalog.steps[call.name].parameters
        given = dict(
            zip((known.name.lower() for known in parameters), call.arguments, strict=False)
        )
        given |= call.keywords
        for parameter in parameters:
            value = given.get(parameter.name.lower(), "")
            if parameter.named_kind and is_reference(value):
                yield parameter.named_kind, value[1:].lower()


def _first_missing(
    pipeline: str, catalog: Catalog, files: Collection[str], secrets: Collection[str]
) -> tuple[NamedKind, str] | None:
    found = {"file": files, "secret": secrets}
    required = required_names(pipeline, catalog)
    for kind, name in required:
        if name not in found[kind]:
            return kind, name
    return None


def _missing_error(
    kind: NamedKind, name: str, known: Collection[str], remedies: Mapping[str, str]
) -> MissingNameError:
    hint = did_you_mean(f"@{name}", [f"@{other}" for other in known])
    problem = tr(_MISSING[kind], name=name)
    return MissingNameError(sentences(problem + hint, tr(remedies[kind], name=name)))


def _config_files(config: Config, names: Collection[str]) -> dict[str, str]:
    files = {}
    for name in config.files.keys() & names:
        try:
            status = config.files[name].stat()
            files[name] = _read(config.files[name], status.st_mtime_ns, status.st_size)
        except OSError as error:
            # The path is the operator's business.
            raise ChatError(
                tr(
                    "The config's file @{name} cannot be read: {strerror}.",
                    name=name,
                    strerror=error.strerror,
                )
            ) from None
        except NotTextError as error:
            raise ChatError(
                tr("The config's file @{name} {error}.", name=name, error=error)
            ) from None
    return files


@functools.lru_cache(maxsize=32)
def _read(path: Path, modified: int, size: int) -> str:
    """A file's text. The time and the size are given so that an edit gets past the cache."""
    with path.open("rb") as file:
        return read_small_text(file)


def _config_secrets(config: Config, names: Collection[str]) -> dict[str, str]:
    secrets = {}
    for name in config.secrets_env.keys() & names:
        if name not in config.secret_values:
            raise ChatError(
                tr(
                    "The variable that the config names for the secret @{name} is not set.",
                    name=name,
                )
            )
        secrets[name] = config.secret_values[name].get_secret_value()
    return secrets


def _named_values(files: Mapping[str, str], secrets: Mapping[str, str], salt: str) -> NamedValues:
    if sum(map(len, files.values())) > _MOST_CHARACTERS:
        raise ChatError(
            tr(
                "The files of one pipeline may have {limit:,} characters in all.",
                limit=_MOST_CHARACTERS,
            )
        )
    fingerprints = {f"file @{name}": _fingerprint(text, "") for name, text in files.items()}
    fingerprints |= {f"secret @{name}": _fingerprint(text, salt) for name, text in secrets.items()}
    return NamedValues(tuple(sorted(files.items())), tuple(sorted(secrets.items())), fingerprints)


def _fingerprint(text: str, salt: str) -> str:
    return hmac.new(salt.encode(), text.encode(), hashlib.sha256).hexdigest()[:16]

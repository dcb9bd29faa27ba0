"""Builds the config from flags, the environment, .env and the TOML file, in that order of rank."""

import difflib
import io
import json
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dotenv.parser
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from .language import tr
from .models import TABLE_KINDS
from .schema import DEFAULT_PIPELINE, Access, Config
from .text import NotTextError, read_small_text, storable

log = logging.getLogger(__name__)

DEFAULT_FILE = Path("samplecord.toml")
TOKEN_VARIABLE = "DISCORD_TOKEN"
API_KEY_VARIABLE = "SAMPLECORD_API_KEY"
_PREFIX = "SAMPLECORD_"
_DOTENV = Path(".env")
_TOKEN_KEY = r"(discord_)?(bot_)?token"
# Keys of other bots' config files.
_SAMPLING_KEYS = ("temperature", "temp", "top_k", "top_p", "min_p", "repetition_penalty")
_PATH_KEYS = {"data_dir", "plugins_dir", "plugins", "files"}
_KEYS = [key for key, known in Config.model_fields.items() if not known.exclude]


class ConfigError(Exception):
    """A mistake in the config. The message names the cause and the remedy, on one line."""


@dataclass(frozen=True)
class ConfigSources:
    """Where the config comes from: the flags and the file. It is loaded again after an edit."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    # None means ./samplecord.toml if it exists.
    file: Path | None = None

    @property
    def path(self) -> Path:
        return (self.file or DEFAULT_FILE).expanduser()

    def load(self) -> Config:
        """Read the layers and merge them. A higher layer replaces a key's value whole."""
        flags = {key: value for key, value in self.flags.items() if value not in (None, [])}
        layers = {
            str(self.path): _with_absolute_paths(self._read_file(), self.path.parent),
            ".env": _from_variables(read_dotenv(), ".env"),
            tr("the environment"): _from_variables(os.environ, tr("the environment")),
            tr("the command line"): flags,
        }
        values = {key: value for layer in layers.values() for key, value in layer.items()}
        origins = {key: origin for origin, layer in layers.items() for key in layer}
        values["discord_token"] = read_secret(TOKEN_VARIABLE, scheme="Bot") or None
        values["api_key"] = read_secret(API_KEY_VARIABLE, scheme="Bearer") or None
        values["secret_values"] = {}
        try:
            config = Config.model_validate(_with_absolute_paths(values, Path()))
        except ValidationError as error:
            first = error.errors()[0]
            origin = origins.get(str(first["loc"][0])) if first["loc"] else self.path
            raise ConfigError(
                tr("In {origin}: {problem}", origin=origin, problem=_explain(first))
            ) from None
        return config.model_copy(update={"secret_values": _read_secrets(config.secrets_env)})

    def _read_file(self) -> dict[str, Any]:
        if self.file is None and not self.path.exists():
            return {}
        try:
            # Text that is copied from a web page can have no-break spaces around its "=".
            document = tomllib.loads(re.sub("\xa0(?==)|(?<==)\xa0", " ", _read_text(self.path)))
        except (ValueError, RecursionError) as error:
            raise ConfigError(
                tr(
                    "{path} is not valid TOML: {error}. Text needs straight quotes, as in model = "
                    "\"name\", and a Windows path needs single ones, as in 'C:\\models'.",
                    path=self.path,
                    error=str(error)[:200],
                )
            ) from None
        values = _normalised(document, Config, str(self.path))
        if secret := next((key for key in values if re.fullmatch(_TOKEN_KEY, key)), None):
            raise ConfigError(
                tr(
                    "In {path}: remove {secret}. The token belongs in .env, as {token_variable}.",
                    path=self.path,
                    secret=secret,
                    token_variable=TOKEN_VARIABLE,
                )
            )
        if "api_key" in values:
            raise ConfigError(
                tr(
                    "In {path}: remove api_key. The key belongs in .env, as {api_key_variable}.",
                    path=self.path,
                    api_key_variable=API_KEY_VARIABLE,
                )
            )
        return values


def read_dotenv() -> dict[str, str]:
    """The variables in ./.env, with upper-case names. Errors never quote the file."""
    if not _DOTENV.is_file():
        return {}
    variables: dict[str, str] = {}
    for binding in dotenv.parser.parse_stream(io.StringIO(_read_text(_DOTENV))):
        if binding.error or (binding.key and binding.value is None):
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(
                tr("Line {line} of .env cannot be read. Write it as NAME=value.", line=line)
            )
        if binding.key and binding.value:
            variables[binding.key.upper()] = binding.value
    return variables


def read_secret(name: str, scheme: str) -> str:
    """A secret from the environment or .env, without the quotes or scheme pasted with it."""
    text = os.environ.get(name) or read_dotenv().get(name, "")
    secret = text.strip().strip("\"'“”<>").removeprefix(f"{scheme} ").strip()
    if not re.fullmatch(r"[!-~]*", secret):
        raise ConfigError(
            tr("{name} holds a space or an odd character. Paste it again.", name=name)
        )
    return secret


def _read_secrets(variables: Mapping[str, str]) -> dict[str, SecretStr]:
    """The secrets that steps use, by name. Unlike a token, one may hold any character."""
    known = read_dotenv() | {name: text for name, text in os.environ.items() if text}
    return {
        name: SecretStr(storable(known[variable].strip()))
        for name, variable in variables.items()
        if variable in known
    }


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_small_text(file)
    except OSError as error:
        raise ConfigError(
            tr(
                "{path} cannot be read: {strerror}. Check the path.",
                path=path,
                strerror=error.strerror,
            )
        ) from None
    except NotTextError as error:
        raise ConfigError(f"{path} {error}.") from None


def _from_variables(variables: Mapping[str, str], origin: str) -> dict[str, Any]:
    """The settings among these variables."""
    values = {}
    for name, text in variables.items():
        key = name.upper().removeprefix(_PREFIX).lower()
        if not name.upper().startswith(_PREFIX) or not text or name.upper() == API_KEY_VARIABLE:
            continue
        if key in _KEYS:
            values[key] = _from_text(key, text, origin)
            continue
        hint = _nearest(name.upper(), [_PREFIX + known.upper() for known in [*_KEYS, "api_key"]])
        if origin == ".env":
            raise ConfigError(
                tr("In .env: there is no setting called {name}.{hint}", name=name, hint=hint)
            )
        # Other programs set variables too, so this one may not be meant for us.
        log.warning("The variable %s is not a setting and is ignored.%s", name, hint)
    return values


def _from_text(key: str, text: str, origin: str) -> Any:
    """A variable's value. Lists and tables are written as JSON."""
    if Config.model_fields[key].annotation is str or not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ConfigError(
            tr(
                "In {origin}: {prefix}{key} is not valid JSON.",
                origin=origin,
                prefix=_PREFIX,
                key=key.upper(),
            )
        ) from None


def _normalised(table: dict[str, Any], model: type[BaseModel], origin: str) -> dict[str, Any]:
    """The table with our keys in lower case with underscores. The user's own names stay."""
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = re.sub(r"[\s-]+", "_", written.strip().lower())
        if key in values:
            raise ConfigError(
                tr("In {origin}: {key} is set twice. Remove one.", origin=origin, key=key)
            )
        kind = model.model_fields[key].annotation if key in model.model_fields else None
        if isinstance(value, dict) and key == "models":
            for name, entry in value.items():
                if isinstance(entry, dict):
                    value[name] = _normalised(entry, TABLE_KINDS["ray"], origin)
        elif isinstance(value, dict) and kind is Access:
            value = _normalised(value, Access, origin)
        elif isinstance(value, bool) and (kind in (int, float) or model is Access):
            value = str(value).lower()  # Otherwise true would be accepted as 1.
        values[key] = value
    return values


def _with_absolute_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The values with each path resolved against the folder. An empty path counts as unset."""
    resolved = {key: value for key, value in values.items() if key not in _PATH_KEYS or value != ""}
    for key in resolved.keys() & _PATH_KEYS:
        resolved[key] = _absolute(resolved[key], folder)
    model, tables = values.get("model"), values.get("models")
    names_table = isinstance(tables, dict) and str(model) in tables
    path = _absolute(model, folder)
    # Unlike Path.exists, this does not raise for a name that is too long.
    if isinstance(model, str) and not names_table and os.path.exists(path):  # noqa: PTH110
        resolved["model"] = str(path)
    if isinstance(tables, dict):
        resolved["models"] = dict(tables)
        for name, table in tables.items():
            if isinstance(table, dict) and "url" not in table:
                resolved["models"][name] = _with_absolute_paths(table, folder)
    return resolved


def _absolute(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_absolute(item, folder) for item in value]
    if isinstance(value, dict):
        return {name: _absolute(item, folder) for name, item in value.items()}
    if isinstance(value, str | Path) and value != "":
        return (folder / os.path.expanduser(value)).absolute()  # noqa: PTH111
    return value


def _explain(error: ErrorDetails) -> str:
    """A validation error as one sentence that says what to change."""
    path = [part for part in error["loc"] if isinstance(part, str)]
    model: type[BaseModel] = Access if path[:-1] == ["access"] else Config
    if path[:1] == ["models"] and len(path) > 2:
        model = TABLE_KINDS[path.pop(2)]
    name = ".".join(path)
    if error["type"] == "extra_forbidden":
        if model is not Config and path[-1] in _KEYS:
            return tr(
                "{key} is inside [{table}]. Move it above the first table.",
                key=path[-1],
                table=".".join(path[:-1]),
            )
        if model is Config and name in Access.model_fields:
            return tr(
                "{name} belongs in the [access] table. Move it below a line [access].", name=name
            )
        if model is Config and name in _SAMPLING_KEYS:
            return tr(
                "{name} is set in the pipeline, as in pipeline = '{default_pipeline}'.",
                name=name,
                default_pipeline=DEFAULT_PIPELINE,
            )
        hint = _nearest(path[-1], _KEYS if model is Config else model.model_fields)
        hint = hint or tr(" See docs/configuration.md.")
        return tr("there is no key called {name!r}.{hint}", name=name[:60], hint=hint)
    reason = error["msg"].removeprefix("Value error, ")
    if error["type"] == "value_error":
        return f"{name}: {reason}." if name else f"{reason}."
    if error["type"] == "string_pattern_mismatch" and path[-1] in model.model_fields:
        reason = tr(
            "It must be {description}", description=model.model_fields[path[-1]].description
        )
    reason = reason.replace("Input", "It", 1)
    if error["type"] == "missing":
        return tr("{name} is missing. Add it.", name=name)
    if model is TABLE_KINDS["remote"]:
        # The value is left out, because it may be an API key that was pasted under the wrong name.
        return tr("{name} is not valid. {reason}.", name=name, reason=reason)
    given = str(error["input"]) if isinstance(error["input"], Path) else error["input"]
    return tr("{name} cannot be {given!r:.120}. {reason}.", name=name, given=given, reason=reason)


def _nearest(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], sorted(known), n=1)
    return tr(" Did you mean {name}?", name=close[0]) if close else ""

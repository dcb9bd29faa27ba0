"""The keys of the config file, beyond those of the model."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    model_validator,
)

from .language import Language, tr
from .models import LocalModelConfig, ModelConfig, complete_tables
from .options import ModelOptions

# docs/evaluation.md has the figures behind the penalty's scope and strength.
DEFAULT_PIPELINE = (
    'temperature(0.7) -> repetition_penalty(1.1, scope="reply") -> top_k(50) -> top_p(0.9)'
    " -> multinomial"
)
DEFAULT_WEB_PORT = 8642
MAX_SYSTEM_CHARACTERS = 20_000
MAX_STOP_STRINGS = 16
MAX_STOP_CHARACTERS = 200


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_switch(value: Any) -> str:
    word = str(value).lower()
    return {"true": "on", "false": "off"}.get(word, word)


def _as_language(value: Any) -> str:
    word = str(value).lower().replace("_", "-")
    return "zh-CN" if word in ("zh", "zh-cn") else word


def _as_name(text: str) -> str:
    name = text.removeprefix("@").lower()
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError(tr("a name has up to 40 letters, digits, dots and dashes"))
    return name


def _as_variable(value: Any) -> str:
    # The message must not repeat the value, which may be the secret itself.
    if not isinstance(value, str) or not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value):
        raise ValueError(tr("give the name of a variable, in capitals, and put the secret in .env"))
    return value


def _as_table(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError(tr('write a table, as in {key = "VARIABLE"}'))
    return value


def _as_host_name(text: str) -> str:
    if not re.fullmatch(r"\*|[\w.-]+|\[[\da-fA-F:]+\]", text):
        raise ValueError(tr('write a name with no scheme or port, as in "bot.example.org"'))
    return text.lower().strip("[]")


def _as_origin(text: str) -> str:
    if not re.fullmatch(r"\*|null|[\w+.-]+://[^/\s*]+/?", text):
        raise ValueError(tr('write an origin with no path, as in "http://localhost:3000"'))
    return text.lower().removesuffix("/")


Name = Annotated[str, AfterValidator(_as_name)]
HostName = Annotated[str, AfterValidator(_as_host_name)]
Origin = Annotated[str, AfterValidator(_as_origin)]
Variable = Annotated[str, BeforeValidator(_as_variable)]
Thinking = Literal["on", "off", "default"]
Listed = BeforeValidator(_as_list)
Ids = Annotated[tuple[Annotated[int, Field(gt=0)], ...], Listed]
Roles = Annotated[tuple[Annotated[str, BeforeValidator(str)], ...], Listed]
StopString = Annotated[str, StringConstraints(min_length=1, max_length=MAX_STOP_CHARACTERS)]


class Access(BaseModel):
    """The operator's access lists. An empty allow list allows everyone; a block always wins."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    allow_users: Ids = Field((), description="User ids that may chat")
    block_users: Ids = Field((), description="User ids that may not")
    allow_roles: Roles = Field((), description="Role ids or names that may chat")
    block_roles: Roles = Field((), description="Role ids or names that may not")
    allow_channels: Ids = Field((), description="Channel, category or server ids to answer in")
    block_channels: Ids = Field((), description="Channel, category or server ids to stay out of")
    dms: bool = Field(True, description="Answer direct messages")
    manager_roles: Roles = Field((), description="Role ids or names that may change settings")
    owners: Ids = Field((), description="User ids with the rights of the application's owner")


class Config(ModelOptions):
    """Every start-up setting: the default model's keys, and the bot's own."""

    pipeline: str = Field(DEFAULT_PIPELINE, description="The default sampling pipeline")
    system: str = Field(
        "", max_length=MAX_SYSTEM_CHARACTERS, description="The default system prompt"
    )
    max_tokens: int = Field(
        512, ge=1, le=1_048_576, description="The default limit of a reply, in tokens"
    )
    stop: Annotated[tuple[StopString, ...], Listed] = Field(
        (), max_length=MAX_STOP_STRINGS, description="The default stop strings"
    )
    thinking: Annotated[Thinking, BeforeValidator(_as_switch)] = Field(
        "default", description="Whether a model reasons before it answers, if it can"
    )
    language: Annotated[Literal["auto", Language], BeforeValidator(_as_language)] = Field(
        "auto", description="The interface's language; auto follows Discord, the browser or LANG"
    )

    plugins: Annotated[tuple[Path, ...], Listed] = Field((), description="Plugin files")
    plugins_dir: DirectoryPath | None = Field(None, description="A folder of plugin files")
    files: dict[Name, FilePath] = Field(
        default={}, description="Files for every server's pipelines: each @name's path"
    )
    secrets_env: Annotated[dict[Name, Variable], BeforeValidator(_as_table)] = Field(
        default={}, description="Secrets for every server's pipelines: each @name's variable"
    )
    data_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("samplecord", appauthor=False),
        description="Where the database is kept",
    )
    retention_days: float = Field(
        0, ge=0, le=36_500, description="Days until a message is deleted; 0 keeps it"
    )

    max_tokens_limit: int = Field(
        8192, ge=1, le=1_048_576, description="The longest reply that any channel may ask for"
    )
    requests_per_minute: int = Field(
        20, ge=0, le=100_000, description="Requests that one person may make; 0 is no limit"
    )
    queued_per_person: int = Field(
        3, ge=1, le=1000, description="Requests that one person may have in the queue"
    )
    queue_size: int = Field(
        256, ge=1, le=10_000, description="Requests that the whole queue may hold"
    )
    attachment_bytes: int = Field(
        100_000,
        ge=0,
        le=10_000_000,
        description="Bytes of attached text files that are read from one message",
    )
    shutdown_seconds: float = Field(
        5, ge=0, le=3600, description="How long replies may go on after SIGTERM"
    )
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        BeforeValidator(lambda text: str(text).lower()),
    ] = Field("info", description="The least severe messages that are logged")
    metrics_port: int = Field(
        0, ge=0, le=65535, description="The port of /health and /metrics; 0 turns them off"
    )
    metrics_host: str = Field(
        "127.0.0.1", min_length=1, description="The address of /health and /metrics"
    )
    web_port: int = Field(
        0,
        ge=0,
        le=65535,
        description="The port of the API and the playground; with 0, the Discord bot has neither",
    )
    web_host: str = Field(
        "127.0.0.1", min_length=1, description="The address of the API and the playground"
    )
    web_allowed_hosts: Annotated[tuple[HostName, ...], Listed] = Field(
        (), description="Other names by which clients reach the web server; * is any"
    )
    web_allowed_origins: Annotated[tuple[Origin, ...], Listed] = Field(
        (), description="Origins of other web pages that may call the web server; * is any"
    )
    web_requests_per_minute: int = Field(
        12_000, ge=0, le=10_000_000, description="Requests that the web server takes; 0 is no limit"
    )
    max_loaded_models: int = Field(
        1, ge=1, le=64, description="Local models that stay in memory at once"
    )
    models: dict[str, ModelConfig] = Field(
        default={}, description="More models, by name, for /model"
    )
    access: Access = Access.model_construct()

    # Read from DISCORD_TOKEN only: config files get shared and committed.
    discord_token: SecretStr | None = Field(None, exclude=True, repr=False)
    # Read from SAMPLECORD_API_KEY only.
    api_key: SecretStr | None = Field(None, exclude=True, repr=False)
    # By name: the values of those variables of `secrets_env` that are set.
    secret_values: dict[str, SecretStr] = Field(default={}, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _complete_tables(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("models"), dict):
            return values | {"models": complete_tables(values["models"], values)}
        return values

    def all_models(self) -> dict[str, ModelConfig]:
        """Every model by name. The first is the default: the one that `model` names."""
        for name, table in self.models.items():
            if name.lower() == self.model.lower():
                return {name: table} | self.models
        name = PurePath(self.model).name[:60] or "main"
        while name.lower() in ("default", *map(str.lower, self.models)):
            name = f"main-{name}"
        return {name: LocalModelConfig(**self.model_options().model_dump())} | self.models


@dataclass
class LiveConfig:
    """Holds the config that is in effect, which an edit of the file replaces while the bot runs."""

    current: Config

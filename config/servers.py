"""The keys of a model that runs outside the bot: on a remote server, or as replicas on Ray."""

from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from .language import tr
from .options import MOST_PICTURES, ModelOptions


class RemoteOptions(BaseModel):
    """A model on a server that the operator already runs or rents."""

    # A mistyped key or address may hold a secret, so errors do not repeat it.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    kind: Literal["remote"] = Field("remote", exclude=True)
    model: str = Field(min_length=1, max_length=500, description="The model's name on the server")
    url: str = Field(
        max_length=2000, description="The server's address, such as http://127.0.0.1:8080"
    )
    dialect: Literal["openai", "llama-server", "vllm", "ollama"] = Field(
        "openai", description="The kind of server; openai is any compatible chat endpoint"
    )
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Z_][A-Z0-9_]{0,63}$",
        description="The name, in capitals, of the environment variable that holds the key",
    )
    context_tokens: int = Field(
        4096,
        ge=64,
        le=1_048_576,
        description="Tokens for prompt and reply together, or the server's window if smaller",
    )
    parallel_replies: int = Field(4, ge=1, le=256, description="Requests sent at once")
    max_pictures: int = Field(
        10,
        ge=0,
        le=MOST_PICTURES,
        description="Pictures in one prompt, if the server takes any; 0 sends none",
    )
    connect_timeout: float = Field(10, ge=0.1, le=600, description="Seconds to get a connection")
    first_token_timeout: float = Field(
        120, ge=0.1, le=3600, description="Seconds from sending a request to its first token"
    )
    token_timeout: float = Field(
        30, ge=0.1, le=3600, description="Seconds between two tokens of a reply"
    )
    retries: int = Field(2, ge=0, le=10, description="Further tries before the first token")
    longest_retry_wait: float = Field(
        30, ge=0, le=600, description="Seconds to wait for a retry; a longer Retry-After fails"
    )
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = Field(
        "max_tokens", description="What an OpenAI-compatible server calls the reply's limit"
    )
    omit_fields: tuple[str, ...] = Field(
        (), description="Request fields that are never sent, such as top_p or seed"
    )
    template_arguments: dict[str, Any] = Field(
        default={}, description="Extra arguments for the chat template of llama-server or vLLM"
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            raise ValueError(tr("must be an address such as http://127.0.0.1:8080")) from None
        if not is_valid:
            raise ValueError(tr("must be an address such as http://127.0.0.1:8080"))
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(
                tr("must hold no password, ? or #; a key goes in api_key_env's variable")
            )
        return url.rstrip("/")

    @model_validator(mode="after")
    def _check_template_arguments(self) -> Self:
        if self.template_arguments and self.dialect not in ("llama-server", "vllm"):
            raise ValueError(
                tr("the dialect {dialect} takes no template_arguments", dialect=self.dialect)
            )
        return self


class RayOptions(ModelOptions):
    """A model whose replicas run on Ray Serve. The inherited keys hold for each replica."""

    kind: Literal["ray"] = Field("ray", exclude=True)
    address: str | None = Field(
        None,
        pattern=r"^([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}$",
        description="An existing cluster's head, as HOST:PORT; unset, `serve` starts a local Ray",
    )
    local_port: int = Field(
        6390, ge=1024, le=65535, description="The port of the local Ray that `serve` starts"
    )
    application: str = Field(
        "samplecord",
        pattern=r"^[A-Za-z][\w-]{0,63}$",
        description="The Serve application's name; each model on a cluster needs its own",
    )
    replicas: int = Field(2, ge=1, le=1024, description="Replicas that always run")
    max_replicas: int | None = Field(
        None, ge=1, le=1024, description="Ray adds replicas up to this many under load"
    )
    cpus_per_replica: float = Field(1, gt=0, le=1024, description="Cores for each replica")
    gpus_per_replica: float = Field(
        0, ge=0, le=1, description="1 gives each replica a GPU, and a fraction shares one"
    )
    queued_requests: int = Field(
        64, ge=1, le=10_000, description="Requests that may wait for a free replica"
    )
    wait_timeout: float = Field(
        120, ge=1, le=3600, description="Seconds that a request may wait for a replica"
    )

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.most_replicas < self.replicas:
            raise ValueError(tr("max_replicas must not be below replicas"))
        if self.cpus_per_replica > 1 and self.cpus_per_replica % 1:
            raise ValueError(tr("cpus_per_replica above 1 must be a whole number"))
        return self

    @property
    def head(self) -> str:
        return self.address or f"127.0.0.1:{self.local_port}"

    @property
    def most_replicas(self) -> int:
        return self.max_replicas or self.replicas

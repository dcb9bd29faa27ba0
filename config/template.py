"""The commented config file that `samplecord init` writes, made from the keys themselves."""

import json
from collections.abc import Iterator

from pydantic import BaseModel

from .language import tr
from .schema import Access, Config

_MODELS = """\
# [models.small]
# model = "HuggingFaceTB/SmolLM2-135M-Instruct"
#
# [models.big]
# kind = "remote"
# dialect = "llama-server"
# url = "http://127.0.0.1:8080"
# model = "the name that the server uses"
"""
# These have no default that could be written out.
_EXAMPLES = {"plugins_dir": "plugins", "data_dir": "data"}
_TABLES = ("access", "models", "discord_token", "api_key", "secret_values")


def config_template() -> str:
    head = _comment(
        tr(
            'samplecord\'s settings. Each key is shown with its default: remove its "#" to change '
            "it."
        ),
        tr("The Discord token does not go here. Put DISCORD_TOKEN=... in a file called .env."),
    )
    models = _comment(tr('More models, for /model. A table\'s kind is "local", "remote" or "ray".'))
    return "\n".join([head, *_entries(Config), "[access]\n", *_entries(Access), models + _MODELS])


def described_keys() -> list[str]:
    """The description of each key that the template has."""
    fields = Config.model_fields | Access.model_fields
    return [field.description or "" for key, field in fields.items() if key not in _TABLES]


def _entries(model: type[BaseModel]) -> Iterator[str]:
    for key, field in model.model_fields.items():
        if key not in _TABLES:
            note = tr(" (an example)") if key in _EXAMPLES else ""
            # For these values, JSON is also TOML.
            value = json.dumps(_EXAMPLES.get(key, field.default))
            yield _comment(tr(field.description or "") + note + tr("."), f"{key} = {value}")


def _comment(*lines: str) -> str:
    return "".join(f"# {line}\n" for line in lines)

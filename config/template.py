"""The commented config file that `samplecord init` writes, made from the keys themselves."""

import json
from collections.abc import Iterator

from pydantic import BaseModel

from .schema import Access, Config

_HEAD = """\
# samplecord's settings. Each key is shown with its default: remove its "#" to change it.
# The Discord token does not go here. Put DISCORD_TOKEN=... in a file called .env.
"""
_MODELS = """\
# More models, for /model. A table's kind is "local", "remote" or "ray".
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
    return "\n".join([_HEAD, *_entries(Config), "[access]\n", *_entries(Access), _MODELS])


def _entries(model: type[BaseModel]) -> Iterator[str]:
    for key, field in model.model_fields.items():
        if key not in _TABLES:
            note = " (an example)" if key in _EXAMPLES else ""
            # For these values, JSON is also TOML.
            value = json.dumps(_EXAMPLES.get(key, field.default))
            yield f"# {field.description}{note}.\n# {key} = {value}\n"

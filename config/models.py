"""The [models.NAME] tables of the config file."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from .language import listed, tr
from .options import ModelOptions
from .servers import RayOptions, RemoteOptions


class LocalModelConfig(ModelOptions):
    """A model that runs in a worker process on this machine."""

    kind: Literal["local"] = Field("local", exclude=True)


ModelConfig = Annotated[LocalModelConfig | RemoteOptions | RayOptions, Field(discriminator="kind")]
TABLE_KINDS = {"local": LocalModelConfig, "remote": RemoteOptions, "ray": RayOptions}


def complete_tables(tables: dict[str, Any], top_level: dict[str, Any]) -> dict[str, Any]:
    """Give each table its kind. Local and Ray tables also inherit the top level's model keys."""
    inherited = {key: top_level[key] for key in ModelOptions.model_fields if key in top_level}
    if len({name.lower() for name in tables}) < len(tables):
        raise ValueError(tr("two [models] tables have the same name, but for letter case"))
    return {name: _complete_table(name, table, inherited) for name, table in tables.items()}


def _complete_table(name: str, table: Any, inherited: dict[str, Any]) -> Any:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name) or name.lower() == "default":
        raise ValueError(
            tr(
                "a model cannot be called {name!r}: use up to 60 letters, digits, dots and "
                "dashes, other than default",
                name=name[:60],
            )
        )
    if isinstance(table, LocalModelConfig | RemoteOptions | RayOptions):
        return table
    if not isinstance(table, dict) or "model" not in table:
        raise ValueError(tr('[models.{name}] must be a table with a key model = "..."', name=name))
    kind = str(table.get("kind", "remote" if "url" in table else "local")).strip().lower()
    if kind not in TABLE_KINDS:
        raise ValueError(
            tr(
                "models.{name}.kind must be one of {table_kinds}",
                name=name,
                table_kinds=listed(TABLE_KINDS),
            )
        )
    return ({} if kind == "remote" else inherited) | table | {"kind": kind}

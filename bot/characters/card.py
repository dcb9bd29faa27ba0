"""A character card of any version, and changes to its JSON that keep all other keys."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, Field

from ...config.language import tr
from ...config.schema import MAX_STOP_CHARACTERS, MAX_STOP_STRINGS
from ...strategies.errors import clip
from .documents import Fields, Json, Text, Texts, object_at, read_fields
from .errors import CardError
from .lorebook import Lorebook

# The longest name under which Discord lets a webhook post.
_NAME_CHARACTERS = 80
# The key in a card's `extensions` under which it carries settings.
_EXTENSION = "samplecord"
_V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
_V2_DEFAULTS = {
    **dict.fromkeys((*_V1_FIELDS, "system_prompt", "post_history_instructions"), ""),
    **dict.fromkeys(("creator", "creator_notes", "character_version"), ""),
    **{"alternate_greetings": [], "tags": [], "extensions": {}},
}
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def _one_line(name: str) -> str:
    visible = (" " if unicodedata.category(letter) == "Cc" else letter for letter in name)
    return clip(_DIRECTION_MARKS.sub("", "".join(visible)), _NAME_CHARACTERS)


def _or_older(name: str, older: str) -> Any:
    """A text field that cards from before V1 have under another name."""
    return Field("", validation_alias=AliasChoices(name, older))


Name = Annotated[Text, AfterValidator(_one_line)]
_StopString = Annotated[str, Field(min_length=1, max_length=MAX_STOP_CHARACTERS)]


class Carried(Fields):
    """The settings that a character brings to a channel. None leaves the channel's own."""

    pipeline: Text | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    stop: tuple[_StopString, ...] | None = Field(default=None, max_length=MAX_STOP_STRINGS)


class Card(Fields):
    """What the bot reads of a card."""

    name: Name = _or_older("name", "char_name")
    nickname: Name = ""
    description: Text = _or_older("description", "char_persona")
    personality: Text = ""
    scenario: Text = _or_older("scenario", "world_scenario")
    first_mes: Text = _or_older("first_mes", "char_greeting")
    alternate_greetings: Texts = ()
    mes_example: Text = _or_older("mes_example", "example_dialogue")
    system_prompt: Text = ""
    post_history_instructions: Text = ""
    # SillyTavern's "character's note".
    depth_prompt: Text = ""
    creator: Text = ""
    creator_notes: Text = ""
    tags: Texts = ()
    character_book: Lorebook | None = None
    carried: Carried = Field(Carried(), validation_alias=_EXTENSION)

    @classmethod
    def flattened(cls, data: Json) -> Json:
        note = object_at(data, "extensions", "depth_prompt").get("prompt")
        carried = object_at(data, "extensions", _EXTENSION)
        book = data.get("character_book") or None
        return data | {"depth_prompt": note, _EXTENSION: carried, "character_book": book}

    @property
    def short_name(self) -> str:
        """What {{char}} stands for."""
        return self.nickname or self.name

    @property
    def replaces_system(self) -> bool:
        return bool(self.system_prompt.strip()) and "{{original}}" not in self.system_prompt.lower()

    @property
    def opening_texts(self) -> list[str]:
        """The texts that stand before the first message."""
        entries = self.character_book.entries if self.character_book else ()
        lore = [entry.content for entry in entries if entry.is_on and entry.is_permanent]
        own = self.system_prompt, self.description, self.personality, self.scenario
        return [*own, self.mes_example, *lore]

    @property
    def greetings(self) -> list[str]:
        return [text for text in (self.first_mes, *self.alternate_greetings) if text.strip()]

    @property
    def examples(self) -> list[str]:
        blocks = re.split("<START>", self.mes_example, flags=re.IGNORECASE)
        return [block.strip() for block in blocks if block.strip()]


def require_card(document: Json) -> Json:
    """The document, unless it is something else than a card."""
    if not is_card(document):
        if "entries" in fields_of(document):
            raise CardError(tr("It is a lorebook and not a character card. Use /lore import."))
        raise CardError(tr("It is JSON, but has none of the fields of a character card."))
    return document


def read_card(document: Json) -> Card:
    # Cards often repeat V1's fields at the top, and some have them only there.
    at_top = {name: document.get(name) for name in _V1_FIELDS}
    card = read_fields(Card, at_top | fields_of(document))
    if not card.name:
        raise CardError(tr("The card has no name."))
    return card


def is_card(document: Json) -> bool:
    fields = fields_of(document)
    if str(document.get("spec")).lower().startswith("chara_card"):
        return True
    return "entries" not in fields and any(key in fields for key in (*_V1_FIELDS[1:], "char_name"))


def fields_of(document: Json) -> Json:
    """The object that holds the fields: `data`, or in V1 the document itself."""
    return object_at(document, "data") or document


def new_card(name: str, **fields: Any) -> Json:
    return as_version({"name": name, **fields}, 2)


def as_version(document: Json, version: int) -> Json:
    """The card under the label of V2 or V3. A V1 card gets the fields that V2 requires."""
    label = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0"}
    if fields_of(document) is not document:
        return document | label
    fields = {key: value for key, value in document.items() if key not in label}
    return label | {"data": _V2_DEFAULTS | fields}


def with_fields(document: Json, **fields: Any) -> Json:
    """The card with other values for some fields. A V1 card becomes V2 if it must."""
    if fields_of(document) is document:
        if set(fields) <= set(_V1_FIELDS):
            return document | fields
        document = as_version(document, 2)
    repeated = {name: value for name, value in fields.items() if name in document}
    return document | repeated | {"data": document["data"] | fields}


def with_carried(document: Json, **settings: Any) -> Json:
    """The card with other values for some of the settings that it carries."""
    extensions = object_at(fields_of(document), "extensions")
    carried = object_at(extensions, _EXTENSION) | settings
    given = {name: value for name, value in carried.items() if value is not None}
    return with_fields(document, extensions=extensions | {_EXTENSION: given})


def persona_card(name: str, system: str, pipeline: str) -> Json:
    """A persona as a card, with its placeholders as macros."""
    macros = {"bot": "{{char}}", "bot_name": "{{char}}", "date": "{{date}}", "time": "{{time}}"}
    text = re.sub(r"(?<!\{)\{(\w+)\}", lambda found: macros.get(found[1].lower(), found[0]), system)
    return with_carried(new_card(name, system_prompt=text), pipeline=pipeline)

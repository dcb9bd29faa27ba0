"""Reads a preset's JSON or YAML into flat settings, as people really type them."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import yaml

from ...config.language import tr
from ..errors import PipelineError, clip
from ..pipeline.parser import read_value

# SillyTavern's chat presets hold long prompts. JSON is quick to read, and YAML is not.
MAX_PRESET_BYTES = 8 * 2**20
_MAX_TEXT_BYTES = 256 * 1024
_MAX_DEPTH = 20
_MAX_ALIASES = 20
_MAX_VALUES = _MAX_TEXT_BYTES // 2
# Where Ollama's requests and llama-server's answers keep their settings.
_WRAPPERS = ("options", "default_generation_settings", "generation_settings", "params")

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")


class PresetError(PipelineError):
    """A preset file was refused. The message is written for the person who sent it."""


class Settings:
    """A preset's settings, with a record of which ones have been read.

    Keys may be in any letter case, and a null or blank value counts as absent. A getter takes the
    spellings of one setting, and uses the first that is present.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._values: dict[str, Any] = {}
        self._read: set[str] = set()
        for written, value in pairs:
            key = re.sub(r"[\s-]+", "_", str(written).strip().lower())
            if value is None or (isinstance(value, str) and _is_blank(value)):
                continue
            if self._values.setdefault(key, value) is not value and self._values[key] != value:
                raise PresetError(
                    tr("The preset sets {key} twice, to different values.", key=clip(key))
                )

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def raw(self, *keys: str) -> Any:
        self._read.update(keys)
        return self._values.get(self._spelling(keys))

    def number(self, *keys: str, default: float = 0) -> float:
        value = self.raw(*keys)
        return default if value is None else as_number(self._spelling(keys), value)

    def whole(self, *keys: str, default: int = 0) -> int:
        value = self.number(*keys, default=default)
        if value != int(value):
            raise PresetError(
                tr(
                    "{spelling} must be a whole number, not {value}.",
                    spelling=self._spelling(keys),
                    value=value,
                )
            )
        return int(value)

    def flag(self, *keys: str, default: bool = False) -> bool:
        value = self.raw(*keys)
        word = str(default if value is None else value).strip().lower()
        if word not in _TRUE + _FALSE:
            raise PresetError(
                tr(
                    "{spelling} must be true or false, not {word}.",
                    spelling=self._spelling(keys),
                    word=clip(word),
                )
            )
        return word in _TRUE

    def unread(self) -> dict[str, Any]:
        return {key: value for key, value in self._values.items() if key not in self._read}

    def _spelling(self, keys: Iterable[str]) -> str:
        return next((key for key in keys if key in self._values), "")


def as_number(key: str, value: Any) -> float:
    try:
        number = read_value(value) if isinstance(value, str) else value
    except PipelineError as error:
        raise PresetError(f"{key}: {error}") from None
    if type(number) not in (int, float) or abs(number) > 1e18 or math.isnan(number):
        raise PresetError(
            tr("{key} must be a number, not {value}.", key=key, value=clip(str(value)))
        )
    return number


def as_written(text: str) -> str:
    """The text without what copying from a chat adds, if its size is allowed.

    Line numbers stay the same.
    """
    if len(text) > MAX_PRESET_BYTES:
        raise PresetError(
            tr("A preset file may be {limit} MiB at most.", limit=MAX_PRESET_BYTES // 2**20)
        )
    if not text.strip():
        raise PresetError(tr("The file is empty."))
    text = re.sub(r"(?m)^[ \t]*(?:```\w*[ \t\r]*|//.*)$", "", text).replace(":\xa0", ": ")
    if len(text) > _MAX_TEXT_BYTES and not is_json(text):
        raise PresetError(
            tr(
                "A preset that is not JSON may be {limit} KiB at most.",
                limit=_MAX_TEXT_BYTES // 1024,
            )
        )
    return text


def is_json(text: str) -> bool:
    return re.match(r"\s*(?:#[^\n]*\n\s*)*[\[{]", text) is not None


def read_document(text: str) -> tuple[str, Settings]:
    """The key that the settings are nested under, if there is one, and the settings."""
    document = _read_json(text) if is_json(text) else _read_yaml(text)
    # Without aliases, a text has fewer values than characters.
    _check_size(document, most=max(_MAX_VALUES, len(text)))
    if not isinstance(document, _Pairs):
        raise PresetError(
            tr(
                "A preset file must be JSON or YAML with one value for each setting, an Ollama "
                "Modelfile, or llama.cpp's flags."
            )
        )
    return _unwrapped("", document)


def _unwrapped(wrapper: str, document: "_Pairs") -> tuple[str, Settings]:
    keys = {str(key).lower() for key in document}
    for key, nested in document.pairs:
        name = str(key).lower()
        # A file with sampling values of its own wraps nothing, unless it is a master export.
        is_wrapper = name == "preset" or (name in _WRAPPERS and not keys & {"temp", "temperature"})
        if is_wrapper and isinstance(nested, _Pairs):
            # Ollama's requests have their schema beside the options.
            beside = [pair for pair in document.pairs if name == "options" and pair[0] == "format"]
            return _unwrapped(name, _Pairs([*nested.pairs, *beside]))
    return wrapper, Settings(document.pairs)


class _Pairs(dict[Any, Any]):
    """A map that keeps its repeated keys, so that a contradiction can be reported."""

    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class _YamlPairs(_Pairs):
    """A map from YAML, whose values are never numbers or booleans."""


def is_yaml_map(value: Any) -> bool:
    return isinstance(value, _YamlPairs)


def _read_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_Pairs, strict=False)
    except json.JSONDecodeError as error:
        # Hand-edited JSON often has a trailing comma or single quotes, which YAML takes. It
        # would also read a comment as part of the next key, so those are refused.
        if len(text) <= _MAX_TEXT_BYTES and not re.search(r"(?:^|[\s,{])/[/*]", text):
            with contextlib.suppress(PresetError):
                return _read_yaml(text)
        raise PresetError(
            tr(
                "The file is not valid JSON: {msg} at line {lineno}, column {colno}.",
                msg=error.msg,
                lineno=error.lineno,
                colno=error.colno,
            )
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise PresetError(tr("The file holds a number with too many digits.")) from None


def _check_size(value: Any, most: int = _MAX_VALUES, depth: int = 0) -> int:
    """Count the values with every alias expanded, and refuse too many or too deep a nesting."""
    if not isinstance(value, list | _Pairs):
        return 1
    if depth >= _MAX_DEPTH:
        raise _too_deep()
    count = 1
    for item in value if isinstance(value, list) else itertools.chain(*value.pairs):
        count += _check_size(item, most, depth + 1)
        if count > most:
            raise PresetError(tr("The file's YAML aliases expand to too many values."))
    return count


class _Loader(_SafeLoader):
    """A loader that builds only maps, lists, text and null, so that "010" is not octal."""

    # PyYAML builds a node whose tag has no constructor as plain text, a list or a map.
    yaml_constructors: ClassVar = {"tag:yaml.org,2002:null": lambda loader, node: None}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> _Pairs:
        pairs = self.construct_pairs(node)
        # A key can be a map, as in SillyTavern's {{char}}, and str() would expand its aliases.
        _check_size([key for key, _ in pairs])
        return _YamlPairs(_merged([(str(key), value) for key, value in pairs]))


def _read_yaml(text: str) -> Any:
    try:
        _check_events(text)
        return yaml.load(text, _Loader)
    except yaml.constructor.ConstructorError:
        # With this loader, the only cause is an alias inside its own anchor.
        raise _too_deep() from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = tr(" at line {line}", line=mark.line + 1) if mark else ""
        problem = clip(str(getattr(error, "problem", None) or error), 100)
        raise PresetError(
            tr("The file is not valid YAML: {problem}{where}.", problem=problem, where=where)
        ) from None


def _check_events(text: str) -> None:
    """Refuse deep nesting, many aliases and foreign tags before anything is built."""
    depth = aliases = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
        if depth > _MAX_DEPTH:
            raise _too_deep()
        if aliases > _MAX_ALIASES:
            raise PresetError(
                tr("A preset file may use {limit} YAML aliases at most.", limit=_MAX_ALIASES)
            )
        tag = getattr(event, "tag", None)
        if tag and not re.fullmatch(r"!|tag:yaml\.org,2002:[a-z]+", tag):
            raise PresetError(
                tr("The YAML tag {tag} is not allowed in a preset.", tag=clip(tag, 60))
            )


def _merged(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Apply YAML's merge key: the map's own values win, then the first map that is merged in.

    PyYAML's own merge would make an overridden key look like one that is set twice.
    """
    own = [(key, value) for key, value in pairs if key != "<<"]
    merged = dict(pairs).get("<<", [])
    inherited: dict[str, Any] = {}
    for source in merged if isinstance(merged, list) else [merged]:
        inherited = (source if isinstance(source, dict) else {}) | inherited
    taken = dict(own)
    return own + [(key, value) for key, value in inherited.items() if key not in taken]


def _too_deep() -> PresetError:
    return PresetError(tr("A preset file may nest {limit} levels deep at most.", limit=_MAX_DEPTH))


def _is_blank(text: str) -> bool:
    return text.strip().lower() in ("", "none", "null")

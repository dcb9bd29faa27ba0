"""Reads a preset's JSON or YAML into flat settings, as people really type them."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from ..errors import PipelineError, clip
from ..pipeline.parser import read_value

MAX_PRESET_BYTES = 256 * 1024
_MAX_DEPTH = 20
_MAX_ALIASES = 20

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}


class PresetError(PipelineError):
    pass


class Settings:
    """Keys in any letter case. A null or blank value counts as absent. Remembers what was read."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._values: dict[str, Any] = {}
        self._read: set[str] = set()
        for written, value in pairs:
            key = re.sub(r"[\s-]+", "_", str(written).strip().lower())
            if value is None or (isinstance(value, str) and _is_blank(value)):
                continue
            if self._values.setdefault(key, value) is not value and self._values[key] != value:
                raise PresetError(f"The preset sets {clip(key)} twice, to different values.")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def raw(self, keys: str) -> Any:
        """The value of the first of several space-separated spellings that is present."""
        self._read.update(keys.split())
        return self._values.get(self._spelling(keys))

    def number(self, keys: str, default: float) -> float:
        value = self.raw(keys)
        return default if value is None else as_number(self._spelling(keys), value)

    def whole(self, keys: str, default: int) -> int:
        value = self.number(keys, default)
        if value != int(value):
            raise PresetError(f"{self._spelling(keys)} must be a whole number, not {value}.")
        return int(value)

    def flag(self, keys: str, default: bool) -> bool:
        value = self.raw(keys)
        word = str(default if value is None else value).strip().lower()
        if word not in _FLAGS:
            raise PresetError(f"{self._spelling(keys)} must be true or false, not {clip(word)}.")
        return _FLAGS[word]

    def unread(self) -> dict[str, Any]:
        return {key: value for key, value in self._values.items() if key not in self._read}

    def _spelling(self, keys: str) -> str:
        return next((key for key in keys.split() if key in self._values), "")


def as_number(key: str, value: Any) -> float:
    try:
        number = read_value(value) if isinstance(value, str) else value
    except PipelineError as error:
        raise PresetError(f"{key}: {error}") from None
    if type(number) not in (int, float) or abs(number) > 1e18 or math.isnan(number):
        raise PresetError(f"{key} must be a number, not {clip(str(value))}.")
    return number


def read_document(text: str) -> tuple[Settings, bool]:
    """The settings, and whether the text was JSON."""
    if len(text) > MAX_PRESET_BYTES:
        raise PresetError(f"A preset file may be {MAX_PRESET_BYTES // 1024} KiB at most.")
    if not text.strip():
        raise PresetError("The file is empty.")
    text = _as_written(text)
    is_json = re.match(r"\s*(?:#[^\n]*\n\s*)*[\[{]", text) is not None
    document = _read_json(text) if is_json else _read_yaml(text)
    if not isinstance(document, _Pairs):
        raise PresetError("A preset file must be JSON or YAML with one value for each setting.")
    for key, nested in document.pairs:
        if str(key).lower() == "preset" and isinstance(nested, _Pairs):
            return Settings(nested.pairs), is_json
    return Settings(document.pairs), is_json


def _as_written(text: str) -> str:
    """Without what copying from a chat or a web page adds. Line numbers stay the same."""
    return re.sub(r"(?m)^[ \t]*(?:```\w*[ \t]*|//.*)$", "", text).replace(":\xa0", ": ")


class _Pairs(dict[Any, Any]):
    """A map that keeps its repeated keys, so that a contradiction can be reported."""

    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _read_json(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_Pairs, strict=False)
    except json.JSONDecodeError as error:
        # Hand-edited JSON often has a trailing comma or single quotes, which YAML takes. It
        # would also read a comment as part of the next key, so those are refused.
        try:
            if not re.search(r"(?:^|[\s,{])/[/*]", text):
                return _read_yaml(text)
        except PresetError:
            pass
        raise PresetError(
            f"The file is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise PresetError("The file holds a number with too many digits.") from None
    _check_depth(document, 0)
    return document


def _check_depth(value: Any, depth: int) -> None:
    if isinstance(value, list | dict):
        if depth >= _MAX_DEPTH:
            raise _too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)


def _read_yaml(text: str) -> Any:
    try:
        _check_yaml_size(text)
        loader = _LOADER(text)
        root = loader.get_single_node()
        return None if root is None else _construct(root)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        problem = clip(str(getattr(error, "problem", None) or error), 100)
        raise PresetError(f"The file is not valid YAML: {problem}{where}.") from None


def _check_yaml_size(text: str) -> None:
    """Refuse from the parser's events, before an alias can be expanded."""
    depth = aliases = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _MAX_DEPTH:
            raise _too_deep()
        if aliases > _MAX_ALIASES:
            raise PresetError(f"A preset file may use {_MAX_ALIASES} YAML aliases at most.")


def _construct(root: yaml.Node) -> Any:
    """Only maps, lists and text are built: no tag can run code, and "010" is not octal."""
    budget = iter(range(MAX_PRESET_BYTES // 2))

    def build(node: yaml.Node, depth: int) -> Any:
        if next(budget, None) is None:
            raise PresetError("The file's YAML aliases expand to too many values.")
        if depth > _MAX_DEPTH:
            raise _too_deep()
        if not re.fullmatch(r"tag:yaml\.org,2002:[a-z]+", node.tag):
            raise PresetError(f"The YAML tag {clip(node.tag, 60)} is not allowed in a preset.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        pairs = [(str(build(key, depth + 1)), build(item, depth + 1)) for key, item in node.value]
        return _Pairs(_merged(pairs))

    return build(root, 0)


def _merged(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Apply YAML's merge key: the map's own values win, then the first map that is merged in."""
    own = [(key, value) for key, value in pairs if key != "<<"]
    merged = dict(pairs).get("<<", [])
    inherited: dict[str, Any] = {}
    for source in merged if isinstance(merged, list) else [merged]:
        inherited = (source if isinstance(source, dict) else {}) | inherited
    taken = dict(own)
    return own + [(key, value) for key, value in inherited.items() if key not in taken]


def _too_deep() -> PresetError:
    return PresetError(f"A preset file may nest {_MAX_DEPTH} levels deep at most.")


def _is_blank(text: str) -> bool:
    return text.strip().lower() in ("", "none", "null")

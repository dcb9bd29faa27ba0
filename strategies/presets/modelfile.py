"""Reads Ollama's text formats: a Modelfile, and the parameters that `ollama show` prints."""

import re
from typing import Any

from ...config.language import tr
from .document import PresetError, Settings

# An instruction's value may be quoted over many lines, which hold no instructions.
_INSTRUCTION = re.compile(
    r"^[ \t]*(FROM|PARAMETER|TEMPLATE|SYSTEM|ADAPTER|LICENSE|MESSAGE[ \t]+\w+)[ \t]+(?![ \t:=])"
    r'("""(?s:.*?)"""|"[^"]*"(?=[ \t]*$)|.*)',
    re.IGNORECASE | re.MULTILINE,
)
_PARAMETER = re.compile(r"(\w+)[\s:=]+(.*)")
_SHOWN_SECTION = re.compile(r"^[ \t]*Parameters[ \t]*\n((?:[ \t]*\S.*\n?)*)", re.MULTILINE)
_SAMPLING = {"temperature", "top_k", "top_p", "min_p", "typical_p", "tfs_z", "repeat_penalty"}
_SAMPLING |= {"repeat_last_n", "presence_penalty", "frequency_penalty", "mirostat"}


def read(text: str) -> Settings | None:
    """The settings, or None if the text is in neither format."""
    text = "\n".join(text.replace("\xa0", " ").splitlines())
    instructions = [(word.lower(), value) for word, value in _INSTRUCTION.findall(text)]
    lines = [value for word, value in instructions if word == "parameter"]
    if lines or re.search(r"(?m)^FROM \S+$", text):
        texts = [word.split()[0] for word, _ in instructions if word not in ("from", "parameter")]
        return _settings(lines, [(word, "set") for word in texts if word != "license"])
    if section := _SHOWN_SECTION.search(text):
        return _settings(section[1].splitlines(), [])
    lines = [
        line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")
    ]
    is_table = all(re.match(r"\s*\w+[ \t]+[^\s:=]", line) for line in lines)
    if is_table and any(line.split()[0].lower() in {"stop", *_SAMPLING} for line in lines):
        return _settings(lines, [])
    return None


def _settings(lines: list[str], others: list[tuple[str, Any]]) -> Settings:
    pairs: list[tuple[str, Any]] = []
    for line in lines:
        if not (match := _PARAMETER.fullmatch(line.strip())):
            raise PresetError(tr("Each of Ollama's parameters needs a name and a value."))
        key = match[1].lower()
        # There may be many stop strings, and none of them is imported.
        pairs.append((key, "set" if key == "stop" else match[2].partition("#")[0].strip(' \t"')))
    if not any(key in _SAMPLING for key, _ in pairs):
        raise PresetError(
            tr(
                "This Modelfile or list of Ollama's parameters has no sampling settings. `ollama "
                "show --parameters MODEL` prints those that a model inherits."
            )
        )
    return Settings([*pairs, *others])

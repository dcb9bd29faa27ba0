"""Tells which names of models mean GGUF, and picks a model among the files of a repository."""

import collections
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from ....config.language import sentences, tr
from ....strategies.errors import clip
from ...errors import ModelError

MAGIC = b"GGUF"
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_QUANTIZATION = re.compile(
    r"(?<![a-z\d])(?:UD-)?(?:[IT]?Q\d(?:_[a-z\d]{1,3})*|B?FP?(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)"
    r"(?![a-z\d])",
    re.IGNORECASE,
)
_SITE = r"(?:(?:https?://)?(?:hf|huggingface)\.co/)"
_REPOSITORY = r"(?P<repository>\w[\w.-]*/[\w.-]+)"
_WITH_CHOICE = re.compile(rf"{_SITE}?{_REPOSITORY}:(?P<choice>.*)")
_LINK = re.compile(rf"{_SITE}{_REPOSITORY}/(?:blob|resolve)/main/(?P<choice>[^?]+)(?:\?.*)?")
_MOST_LISTED = 40


@dataclass(frozen=True)
class HubName:
    """A repository on the hub, and a quantisation or a file in it. The choice may be empty."""

    repository: str
    choice: str = ""


def hub_name(name: str) -> HubName | None:
    """Reads OWNER/REPO:Q4_K_M, with or without Ollama's hf.co/ before it, or a link to a file."""
    found = _LINK.fullmatch(name) or _WITH_CHOICE.fullmatch(name)
    return HubName(found["repository"], unquote(found["choice"]).strip()) if found else None


def is_gguf(name: str) -> bool:
    """Whether the name means a GGUF model. Ollama's files have no suffix, and so are opened."""
    # Unlike Path's methods, these do not raise for a name that is too long.
    if os.path.isdir(name):  # noqa: PTH112
        return not Path(name, "config.json").exists() and bool(files_in(Path(name)))
    if name.lower().endswith(".gguf") or hub_name(name):
        return True
    try:
        return os.path.isfile(name) and _start_of(Path(name)) == MAGIC  # noqa: PTH113
    except OSError:
        return False


def is_gguf_repository(name: str) -> bool:
    """Whether the name is a bare hub id that speaks of GGUF."""
    is_id = re.fullmatch(_REPOSITORY, name) and not os.path.exists(name)  # noqa: PTH110
    return bool(is_id) and "gguf" in name.lower() and not name.lower().endswith(".gguf")


def files_in(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*.[gG][gG][uU][fF]") if path.is_file()]


def part_names(name: str) -> list[str]:
    """The names of all parts of a split file, given any one. A whole file has only its own."""
    found = _PART.search(name)
    if not found or not int(found[2]):
        return [name]
    numbers = range(1, int(found[2]) + 1)
    return [_PART.sub(f"-{number:05}-of-{found[2]}", name) for number in numbers]


def models_among(files: Iterable[str]) -> list[str]:
    """One file for each model: the whole one, or else its first part. Projectors are no models."""
    models: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        name = file.lower()
        is_helper = "mmproj" in name or ("imatrix" in name and not _quantization_of(name))
        if name.endswith(".gguf") and not is_helper:
            models.setdefault(_PART.sub("", file), file)
    return sorted(models.values())


def choose_file(name: HubName, files: Iterable[str]) -> str:
    """The one model among the files that the name means. Raises ModelError with the choices."""
    models = models_among(files)
    if not models:
        raise ModelError(
            tr(
                "{repository} has no GGUF model. If it holds a checkpoint, give its name "
                "without a quantisation.",
                repository=name.repository,
            )
        )
    matches = _matching(name.choice, models) if name.choice else models
    if len(matches) == 1:
        return matches[0]
    if name.choice and matches:
        problem = tr(
            "{repository} has {count} files for {choice}.",
            repository=name.repository,
            choice=clip(name.choice),
            count=len(matches),
        )
    elif name.choice:
        problem = tr(
            "{repository} has no {choice}.", repository=name.repository, choice=clip(name.choice)
        )
    else:
        problem = tr("{repository} has several GGUF files.", repository=name.repository)
    counts = collections.Counter(map(_quantization_of, models))
    unique = {quantization for quantization, count in counts.items() if count == 1} - {""}
    named = ((_quantization_of(model), model) for model in matches or models)
    choices = [quantization if quantization in unique else model for quantization, model in named]
    example = "Q4_K_M" if "Q4_K_M" in choices else choices[0]
    advice = tr(
        "Choose one of {choices}, as in {repository}:{example}.",
        choices=listed(choices),
        repository=name.repository,
        example=example,
    )
    raise ModelError(sentences(problem, advice))


def listed(names: list[str]) -> str:
    more = (
        tr(" and {count} more", count=len(names) - _MOST_LISTED)
        if len(names) > _MOST_LISTED
        else ""
    )
    return ", ".join(clip(name, 120) for name in names[:_MOST_LISTED]) + more


def _matching(choice: str, models: list[str]) -> list[str]:
    """The models that fit best: by path, by file name, by quantisation, or by words in the name."""
    wanted = _stem(choice)
    words = re.compile(rf"(?<![a-z\d]){re.escape(wanted)}(?![a-z\d])")
    tests = (
        lambda model: _stem(model) == wanted,
        lambda model: PurePosixPath(_stem(model)).name == wanted,
        lambda model: _quantization_of(model).lower() == wanted,
        # Q4_K_XL finds UD-Q4_K_XL, but Q6_K must not settle for Q6_K_L.
        lambda model: _quantization_of(model).lower() == f"ud-{wanted}",
        lambda model: not _QUANTIZATION.fullmatch(wanted) and words.search(_stem(model)),
    )
    return next((found for test in tests if (found := list(filter(test, models)))), [])


def _quantization_of(file: str) -> str:
    return ["", *_QUANTIZATION.findall(_stem(file))][-1].upper()


def _stem(file: str) -> str:
    return _PART.sub("", file).lower().removesuffix(".gguf")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(MAGIC))

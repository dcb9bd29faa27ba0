"""Fetches a GGUF model from the Hugging Face hub, or finds it in the hub client's cache."""

import contextlib
import errno
import logging
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import HfApi, constants

from ....config.language import tr
from ....strategies.errors import clip
from ...errors import ModelError
from ..hub import HUB_SECONDS, hub_problem
from .names import HubName, choose_file, part_names

log = logging.getLogger(__name__)


def fetch(name: HubName, offline: bool, check_size: Callable[[int], None]) -> Path:
    """The model's file or its first part. `check_size` may refuse its bytes before a download."""
    if offline and (cached := _cached(name)):
        return cached
    try:
        return _download(name, check_size)
    except ModelError:
        # The repository's owner may have removed a file that is in use here.
        if cached := _cached(name):
            return cached
        raise
    except Exception as error:
        if cached := _cached(name):
            log.info("Using the downloaded %s, since the hub fails: %s", cached.name, error)
            return cached
        raise ModelError(_problem(name, error)) from error


def _download(name: HubName, check_size: Callable[[int], None]) -> Path:
    hub = HfApi()
    info = hub.model_info(name.repository, files_metadata=True, timeout=HUB_SECONDS)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    parts = part_names(choose_file(name, sizes))
    if missing := [part for part in parts if part not in sizes]:
        raise ModelError(
            tr(
                "{repository} lacks the part {missing}. Choose another file.",
                repository=name.repository,
                missing=missing[0],
            )
        )
    check_size(sum(sizes[part] for part in parts))
    # The client shows a progress bar for each. One commit keeps the parts in one folder.
    paths = [hub.hf_hub_download(name.repository, part, revision=info.sha) for part in parts]
    return Path(paths[0])


def _cached(name: HubName) -> Path | None:
    """The latest whole download. The repository's latest commit may hold only other files."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{name.repository.replace('/', '--')}")
    found = []
    for snapshot in folder.glob("snapshots/*"):
        files = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*")]
        with contextlib.suppress(ModelError):
            parts = [snapshot / part for part in part_names(choose_file(name, files))]
            if all(part.is_file() for part in parts):
                found.append(parts[0])
    return max(found, key=lambda path: path.lstat().st_mtime_ns, default=None)


def _problem(name: HubName, error: Exception) -> str:
    shown = clip(f"{name.repository}:{name.choice}".removesuffix(":"), 200)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return tr(
            "{shown} cannot be saved in {folder} ({error}). Make room there, or set "
            "HF_HOME to another folder.",
            shown=shown,
            error=clip(str(error), 100),
            folder=constants.HF_HUB_CACHE,
        )
    return hub_problem(shown, error)

"""The settings that keep Ray from contacting outside addresses, as it does by default.

`samplecord serve` and the gateway process apply them before they import Ray.
"""

import importlib.util
import os
import site
import socket
from pathlib import Path

import platformdirs

from ...config.secrets import OWN_SECRETS
from ...config.servers import RayOptions
from ..errors import ModelError

_CONNECT_SECONDS = 5


def require_ray() -> None:
    if not all(map(importlib.util.find_spec, ("ray", "starlette"))):
        raise ModelError("Ray Serve is not installed. In the checkout: pip install '.[ray]'")


def confine_ray(options: RayOptions) -> None:
    for name in OWN_SECRETS:
        os.environ.pop(name, None)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # On any system, this keeps Ray from finding its own address by a route to a public one.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")
    if options.address is None:
        _move_home()
        # Whoever can reach Ray can run code in it. The token is kept in the private home.
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ["RAY_GCS_SERVER_PORT"] = str(options.local_port)


def is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, OverflowError, UnicodeError):
        return False
    return True


def _move_home() -> None:
    """Ray probes the clouds' metadata addresses unless its home holds a cluster config."""
    home = platformdirs.user_state_path("samplecord", appauthor=False) / "ray"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        config = home / "ray_bootstrap_config.yaml"
        # Written only if need be: a Ray that is starting may be reading it.
        if not config.exists() or config.read_bytes() != b"{}":
            config.write_bytes(b"{}")
    except OSError as error:
        raise ModelError(f"{home} cannot be written: {error.strerror}.") from None
    # Models, kernels and packages stay where they are.
    cache = os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(Path(cache) / "huggingface"))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ["HOME"] = str(home)

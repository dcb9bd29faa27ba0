"""Says in one line why a checkpoint cannot be loaded."""

import sys
from pathlib import Path
from typing import Any

from ....strategies.errors import clip
from ..devices import is_out_of_memory

# What transformers needs for each kind of quantised checkpoint. Its own errors name one at a time.
_QUANTIZATION_PACKAGES = {
    "fp8": "accelerate",
    "mxfp4": "accelerate",
    "awq": "accelerate gptqmodel",
    "gptq": "accelerate optimum gptqmodel",
    "bitsandbytes": "accelerate bitsandbytes",
    "compressed-tensors": "accelerate compressed-tensors",
}


def quantization_of(config: Any) -> str | None:
    """The method by which a checkpoint is quantised, such as "awq"."""
    for part in (config, config.get_text_config()):
        if settings := getattr(part, "quantization_config", None):
            is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
            return "bitsandbytes" if is_bitsandbytes else settings.get("quant_method", "unknown")
    return None


def load_problem(
    name: str, error: Exception, quantization: str | None, unreachable: str | None
) -> str:
    """The cause of a failed load. The hub is blamed only for what a missing file explains."""
    reason = clip(str(error), 240)
    if is_out_of_memory(error):
        return f"{name} does not fit in memory. Choose a smaller model."
    if "trust_remote_code" in str(error):
        return f"{name} needs its own code, which samplecord does not run. Choose another model."
    if "Unrecognized configuration class" in str(error):
        return f"{name} is not a causal language model. Choose a text-generation model."
    if quantization and not isinstance(error, OSError):
        return _quantization_problem(name, quantization, error)
    if isinstance(error, ImportError):
        return f"{name} needs a package that is not installed ({reason})."
    may_lack_download = isinstance(error, OSError) and not Path(name).is_dir()
    network = " and that the network is up" if may_lack_download else ""
    return unreachable or (
        f"{name} could not be loaded ({reason}). Check that its files are whole{network}, or "
        "choose another model."
    )


def _quantization_problem(name: str, method: str, error: Exception) -> str:
    packages = _QUANTIZATION_PACKAGES.get(method)
    lead, reason = f"{name} is quantised with {method}", clip(str(error), 240)
    if packages and (isinstance(error, ImportError) or "accelerate" in str(error)):
        return (
            f"{lead}, which needs more packages. Run `{sys.executable} -m pip install --upgrade "
            f"{packages}`, or choose an unquantised model."
        )
    return f"{lead}, and cannot be loaded here ({reason}). Choose an unquantised model."

"""Says in one line why a checkpoint cannot be loaded."""

import sys
from pathlib import Path
from typing import Any

from ....config.language import sentences, tr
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
        return tr("{name} does not fit in memory. Choose a smaller model.", name=name)
    if "trust_remote_code" in str(error):
        return tr(
            "{name} needs its own code, which samplecord does not run. Choose another model.",
            name=name,
        )
    if "Unrecognized configuration class" in str(error):
        return tr(
            "{name} is not a causal language model. Choose a text-generation model.", name=name
        )
    if quantization and not isinstance(error, OSError):
        return _quantization_problem(name, quantization, error)
    if isinstance(error, ImportError):
        return tr(
            "{name} needs a package that is not installed ({reason}).", name=name, reason=reason
        )
    may_lack_download = isinstance(error, OSError) and not Path(name).is_dir()
    if may_lack_download:
        advice = tr(
            "Check that its files are whole and that the network is up, or choose another model."
        )
    else:
        advice = tr("Check that its files are whole, or choose another model.")
    return unreachable or sentences(
        tr("{name} could not be loaded ({reason}).", name=name, reason=reason), advice
    )


def _quantization_problem(name: str, method: str, error: Exception) -> str:
    packages = _QUANTIZATION_PACKAGES.get(method)
    reason = clip(str(error), 240)
    if packages and (isinstance(error, ImportError) or "accelerate" in str(error)):
        return tr(
            "{name} is quantised with {method}, which needs more packages. Run "
            "`{executable} -m pip install --upgrade {packages}`, or choose an "
            "unquantised model.",
            name=name,
            method=method,
            executable=sys.executable,
            packages=packages,
        )
    return tr(
        "{name} is quantised with {method}, and cannot be loaded here ({reason}). "
        "Choose an unquantised model.",
        name=name,
        method=method,
        reason=reason,
    )

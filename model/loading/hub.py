"""What both loaders know of the Hugging Face hub."""

from huggingface_hub import errors as hub_errors

from ...config.language import tr
from ...strategies.errors import clip

# For the one quick request before a download, which itself retries.
HUB_SECONDS = 10


def hub_problem(name: str, error: Exception) -> str:
    """Why the hub did not supply a model, with the remedy."""
    if isinstance(error, hub_errors.GatedRepoError):
        return tr(
            "{name} is gated. Accept its terms on huggingface.co and set HF_TOKEN.", name=name
        )
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404) or isinstance(error, hub_errors.HFValidationError):
        return tr(
            "The model {name} was not found on the Hugging Face hub or on this machine. "
            "Check its spelling, and set HF_TOKEN if it is private.",
            name=name,
        )
    return tr(
        "{name} is not downloaded yet and the Hugging Face hub cannot be reached "
        "({error}). Check the network, or give a path with --model.",
        name=name,
        error=clip(str(error), 100),
    )

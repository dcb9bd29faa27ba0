"""Fits the paged KV cache into the memory that a model's weights leave free on a GPU."""

import logging

import torch

from ...config.options import ModelOptions
from ..errors import ModelError
from .paged_cache import PAGE, pages_for, pool_size

log = logging.getLogger(__name__)

# The rest of the free memory is left for activations and logits.
_POOL_SHARE = 0.8
# When memory is short, replies may take this much of the pool before the prefix cache gets any.
_REPLIES_SHARE = 0.75


def fit_to_device(
    options: ModelOptions, window: int, page_bytes: int, device: torch.device
) -> ModelOptions:
    """The options, lowered as far as the GPU needs. The weights must be on it already."""
    free = free_bytes(device)
    return options if free is None else fit_pool(options, window, page_bytes, free)


def free_bytes(device: torch.device) -> int | None:
    """None for a CPU, where a page takes no memory until it is used."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return max(0, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return None


def fit_pool(options: ModelOptions, window: int, page_bytes: int, free: int) -> ModelOptions:
    """Lower `parallel_replies` and `cache_megabytes` until the pool fits in `free` bytes.

    Each running reply still has room for a whole window, so none can run out of pages.
    """
    pages, per_reply = int(free * _POOL_SHARE) // page_bytes, pages_for(window)
    if pool_size(options, window, page_bytes) <= pages:
        return options
    if pages < per_reply:
        raise ModelError(
            f"{options.model} leaves {free // 2**20:,} MiB free on the GPU, which holds a context "
            f"of {pages * PAGE:,} tokens and not {window:,}. Lower context_tokens, close other "
            "programs that use the GPU, or choose a smaller model."
        )
    wanted_cache = options.cache_bytes // page_bytes
    for_replies = max(pages - wanted_cache, int(pages * _REPLIES_SHARE), per_reply)
    replies = min(options.parallel_replies, for_replies // per_reply)
    megabytes = min(wanted_cache, pages - replies * per_reply) * page_bytes // 2**20
    log.warning(
        "To fit the GPU's free memory, parallel_replies is %d and cache_megabytes is %d. "
        "A lower context_tokens makes room for more.",
        replies,
        megabytes,
    )
    return options.model_copy(update={"parallel_replies": replies, "cache_megabytes": megabytes})

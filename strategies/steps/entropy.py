import torch
from torch import Tensor


def entropy(probs: Tensor) -> float:
    """H = -sum p ln p, in nats."""
    return float(torch.special.entr(probs).sum())

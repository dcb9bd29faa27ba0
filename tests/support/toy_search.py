"""Runs a pipeline's search on a model that is a plain function, with no cache and no engine."""

import zlib

import torch

from samplecord.strategies.hypothesis import Bounds
from samplecord.strategies.progress import Setup
from samplecord.strategies.route import Route
from samplecord.strategies.sampler import Sampler
from samplecord.strategies.simulation import run_search


def random_model(size, scale=2.0):
    """Logits that depend on every earlier token, and are the same each time."""

    def model(tokens):
        generator = torch.Generator().manual_seed(zlib.crc32(repr(tuple(tokens)).encode()))
        return torch.randn(size, generator=generator) * scale

    return model


def writing(vocabulary, text):
    """A model that likes to go on with the text, and then to end."""

    def model(tokens):
        rest = text.encode().removeprefix(b"".join(map(vocabulary.bytes_of, tokens)))
        pieces = map(vocabulary.bytes_of, range(len(vocabulary)))
        logits = torch.tensor([10.0 * len(p) * rest.startswith(p) for p in pieces])
        logits[list(vocabulary.end_ids)] = 5
        return logits

    return model


def search(pipeline, model, vocabulary, limit=20, seed=1, prefix=(), route=None, **options):
    """The chosen hypothesis. Its `shown` holds all that was given out on the way."""
    bounds = Bounds(limit, tuple(prefix), options.pop("trace", False))
    sampler = Sampler(pipeline.steps, (), seed, vocabulary, setup=Setup(**options))
    chosen, shown = run_search(sampler, model, bounds, route or Route())
    chosen.shown = shown
    return chosen

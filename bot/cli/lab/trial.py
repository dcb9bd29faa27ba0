"""`samplecord try`: one pipeline on one prompt or on typed logits, with no database."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import torch

from ....config.schema import Config
from ....model.events import Failed, Finished, Text
from ....model.factory import open_generator
from ....model.generator import Generator, Requester
from ....model.request import Message, Request
from ....strategies import Registry, StepError, Vocabulary
from ....strategies.errors import clip
from ....strategies.pipeline.pipeline import Pipeline
from ....strategies.trace import TokenTrace, trace_token
from ...chat.errors import NEEDS_LOGITS, explain_failure
from ...chat.planning import fill_placeholders
from ...commands.result import CommandResult
from ...lab.explanation import Explanation
from ...lab.views.figures import explanation_figure
from ...lab.views.pictures import explanation_picture
from .errors import LabError
from .files import writing


def lone_request(config: Config, pipeline: Pipeline, prompt: str, seed: int, limit: int) -> Request:
    """As the first message of a channel with the config's settings."""
    return Request(
        conversation="lab",
        messages=(Message("user", prompt),),
        pipeline=str(pipeline),
        seed=seed,
        max_tokens=limit,
        system=fill_placeholders(config.system, Request.bot_name),
        stop=config.stop,
        trace=True,
    )


@contextlib.asynccontextmanager
async def open_model(config: Config, registry: Registry) -> AsyncIterator[Generator]:
    """A generator whose default model has started and gives logits."""
    async with (
        open_generator(config, registry.sources) as generator,
        generator.models.use(generator.models.default) as backend,
    ):
        if not backend.info.has_logits:
            raise LabError(NEEDS_LOGITS)
        yield generator


async def traced_reply(
    generator: Generator, request: Request, show: Callable[[str], None]
) -> tuple[list[TokenTrace], str]:
    """The traces and how it finished. `show` gets the text as it comes."""
    traces, finish = [], ""
    # Each conversation counts as a person, so that the queue's limit per person is never reached.
    async for event in generator.generate(request, Requester("lab", request.conversation)):
        match event:
            case Text():
                show(event.text)
            case TokenTrace():
                traces.append(event)
            case Finished():
                finish = event.finish
            case Failed():
                raise LabError(explain_failure(event))
    return traces, finish


def trace_table(pipeline: Pipeline, table: dict[str, float], prompt: str, seed: int) -> TokenTrace:
    """One draw. The prompt's words are earlier tokens, for the steps that look back."""
    words = [word for word in re.split(r"[\s,]+", prompt) if word]
    ids = {text.strip(): token for token, text in enumerate(table)}
    ids |= {text: token for token, text in enumerate(table)}
    # A word that is not in the table is a token too, but no candidate.
    texts = [*table, *dict.fromkeys(word for word in words if word not in ids)]
    ids = {text: token for token, text in enumerate(texts)} | ids
    logits = torch.tensor([table.get(text, -torch.inf) for text in texts])
    try:
        sampler = pipeline.start([ids[word] for word in words], seed, Vocabulary(texts))
        drawn, stages = sampler.draw(logits, keep_stages=True)
    except StepError as error:
        raise LabError(str(error)) from None
    return trace_token(stages, drawn, drawn, lambda token: texts[token].encode(errors="replace"))


def present(explanation: Explanation, token: str | None, picture: Path | None) -> CommandResult:
    count = len(explanation.traces)
    if token is None or token.lower() == "all":
        place = None if token else explanation.by_contest[0]
    elif token.isdecimal() and len(token) < 9 and 1 <= int(token) <= count:
        place = int(token) - 1
    else:
        raise LabError(f"--token must be all or a number from 1 to {count}, not {clip(token)}.")
    saved = ""
    if picture:
        with writing(picture):
            picture.write_bytes(explanation_picture(explanation, place))
        saved = f"Saved the picture to {picture}."
    hint = f"--seed {explanation.seed} gives this again, and --token N shows another token."
    return CommandResult(
        explanation_figure(explanation, place), saved, hint=hint if count > 1 else ""
    )

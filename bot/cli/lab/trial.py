"""`samplecord try`: one pipeline on one prompt or on typed logits, with no database."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

import torch

from ....config.schema import Config
from ....model.backend import Backend
from ....model.events import Failed, Finished, Text
from ....model.request import Message, Request
from ....strategies import StepError, Vocabulary
from ....strategies.errors import clip
from ....strategies.pipeline.pipeline import Pipeline
from ....strategies.trace import TokenTrace, trace_token
from ...chat.errors import NEEDS_LOGITS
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


async def traced_reply(
    backend: Backend, request: Request, show: Callable[[str], None]
) -> tuple[list[TokenTrace], str]:
    """The traces and how it finished. `show` gets the text as it comes."""
    if not backend.info.has_logits:
        raise LabError(NEEDS_LOGITS)
    traces, finish = [], ""
    async for event in backend.generate(request, asyncio.Event()):
        match event:
            case Text():
                show(event.text)
            case TokenTrace():
                traces.append(event)
            case Finished():
                finish = event.finish
            case Failed():
                raise LabError(event.message)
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

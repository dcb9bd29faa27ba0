"""Turns a request's body into what the generator is asked."""

import dataclasses
import secrets

from ....model.request import Request
from ..errors import WebError
from ..services import Services
from .fields import GenerationBody
from .models import ServedModel


async def plan_request(services: Services, body: GenerationBody, served: ServedModel) -> Request:
    """The first choice's request, with all but its prompt."""
    if unsupported := body.unsupported():
        field, remark = unsupported
        raise WebError(f"{field} cannot be used: {remark}.", code="unsupported", param=field)
    config = services.chat.config.current
    asked = config.max_tokens if body.max_tokens is None else body.max_tokens
    max_tokens = config.max_tokens_limit if asked < 0 else min(asked, config.max_tokens_limit)
    chosen = served.pipeline
    if body.pipeline.strip():
        chosen = (await services.pipeline(body.pipeline, served.model)).text
    # Many clients always send a temperature, so such fields must yield to a chosen pipeline.
    steps = await services.chat.plugins.read_request_fields(
        body.sampler_fields, max_tokens, may_draw=not chosen
    )
    request = Request(
        conversation="",
        pipeline=chosen or steps.draw or config.pipeline,
        seed=secrets.randbits(32) if body.seed < 0 else body.seed,
        max_tokens=max_tokens,
        stop=tuple(body.stop),
        label_speakers=False,
        trim=False,
    )
    request = await services.with_named_values(request)
    return dataclasses.replace(
        request,
        pipeline=" -> ".join([*steps.rules, request.pipeline]),
        files=(*request.files, *steps.files.items()),
    )


async def find_limitations(services: Services, model: str, pipeline: str) -> list[str]:
    """Sentences on what a remote server would do differently from the pipeline."""
    if services.generator.models.entries[model].kind != "remote":
        return []
    settings = (await services.caller(model)).settings
    return services.chat.settings.limitations(settings, await services.pipeline(pipeline, model))


def with_seeds(request: Request, count: int) -> list[Request]:
    """A request for each of `count` choices. Their seeds count up from the request's own."""
    return [dataclasses.replace(request, seed=request.seed + index) for index in range(count)]

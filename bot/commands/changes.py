"""The one way in which commands change a pipeline: check it, store it, then show it."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from ...config.storage.location import Location
from ...strategies import Step
from ...strategies.pipeline.lint import advise
from ...strategies.pipeline.pipeline import Pipeline
from .command import Call
from .result import Code, CommandResult

# A busy model must not hold up a command. A step that escapes the check fails when it is used.
CHECK_SECONDS = 1


async def edit_pipeline(
    call: Call, edit: Callable[[Pipeline], Pipeline]
) -> tuple[Pipeline, Pipeline]:
    """Returns the pipeline before and after."""
    async with call.service.locks[call.location.conversation]:
        before = await call.pipeline()
        after = edit(before)
        await _check(call, [step for step in after.steps if step not in before.steps])
        await call.service.storage.settings.set(call.location, pipeline=str(after))
    return before, after


async def replace_pipeline(
    call: Call, pipeline: Pipeline, place: Location | None = None, **other_settings: Any
) -> None:
    place = place or call.location
    async with call.service.locks[place.conversation]:
        await _check(call, pipeline.steps)
        await call.service.storage.settings.set(place, pipeline=str(pipeline), **other_settings)


async def show_pipeline(
    call: Call, pipeline: Pipeline, *lead: str, notes: Sequence[str] = ()
) -> CommandResult:
    off = [step.name for step in pipeline.steps if step.name in call.service.models.switched_off]
    warnings = [f"{name} hung, and is switched off until /plugins reload." for name in off]
    remarks = [f"Note: {note}" for note in (*notes, *warnings, *advise(pipeline))]
    return CommandResult(*lead, Code(str(pipeline)), *remarks, *await limitations(call, pipeline))


async def limitations(call: Call, pipeline: Pipeline) -> list[str]:
    """What this channel's model cannot do of the pipeline."""
    name = await call.model_name()
    return [f"On {name}: {one}" for one in call.service.models.limitations(name, pipeline)]


async def _check(call: Call, steps: Sequence[Step]) -> None:
    """Ask the model about the steps that read its vocabulary before they start."""
    preparing = [step for step in steps if type(step).prepare is not Step.prepare]
    if preparing and (backend := await call.loaded_model()):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS):
                await backend.check(str(Pipeline(preparing)))

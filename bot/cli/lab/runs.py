"""Takes `try` and `sweep` from their arguments to what they print. The checks come first."""

import functools
import os.path
import secrets
import sys
from pathlib import Path

from ....config.schema import Config
from ....config.text import storable
from ....strategies import Registry
from ....strategies.pipeline.pipeline import Pipeline
from ....strategies.presets import BUILT_IN_PRESETS
from ...console import printable, unused_stem, wants_colour
from ...lab.explanation import Explanation
from ...terminal.outputs import TextOutput
from .errors import LabError
from .files import read_text, require_folder
from .sweep import plan_sweep, run_sweep
from .trial import lone_request, open_model, present, trace_table, traced_reply
from .typed_logits import read_logits


async def run_trial(
    config: Config,
    registry: Registry,
    text: str | None,
    prompt: str,
    logits: str | None,
    seed: int | None,
    max_tokens: int | None,
    token: str | None,
    picture: Path | None,
) -> int:
    pipeline, prompt = _pipeline(config, registry, text), storable(prompt)
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    output = TextOutput(sys.stdout, wants_colour())
    if picture:
        require_folder(picture)
    if logits is not None:
        # Not Path.is_file, which raises on a long text.
        is_file = logits == "-" or os.path.isfile(logits)  # noqa: PTH113
        table = read_logits(read_text(Path(logits)) if is_file else storable(logits))
        traces = [trace_table(pipeline, table, prompt, seed)]
    elif prompt.strip():
        request = lone_request(config, pipeline, prompt, seed, max_tokens or config.max_tokens)
        async with open_model(config, registry) as generator:
            traces, _ = await traced_reply(generator, request, output.stream)
        output.stream("\n\n")
    else:
        raise LabError('Give --prompt "What to say", or --logits "cat=2, dog=1" to use no model.')
    answer = present(Explanation(pipeline, seed, traces), token, picture)
    output.answer(answer)
    return 0


def read_prompts(given: list[str], file: Path | None) -> list[str]:
    lines = [*map(storable, given), *(read_text(file).splitlines() if file else [])]
    prompts = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not prompts:
        raise LabError('Give --prompt "What to say", or --prompts FILE with one to a line.')
    return prompts


async def run_parameter_sweep(
    config: Config,
    registry: Registry,
    text: str | None,
    vary: str,
    prompts: list[str],
    seeds: int,
    max_tokens: int,
    out: Path,
) -> int:
    sweep = plan_sweep(registry, _pipeline(config, registry, text), vary, prompts, seeds)
    table, plot = unused_stem(out, ".csv", ".png")
    require_folder(table)
    request = functools.partial(lone_request, config, limit=max_tokens)
    async with open_model(config, registry) as generator:
        points = await run_sweep(sweep, generator, request, table)
    # matplotlib takes a second to import, and may build a cache.
    from .plot import save_plot

    save_plot(sweep, points, plot)
    width = len(sweep.parameter)
    print(f"{sweep.parameter}  diversity  log-probability  repetition")
    for one in points:
        figures = f"{one.diversity:9.2f}  {one.log_probability:15.2f}  {one.repetition:10.1%}"
        print(printable(f"{one.value:>{width}}  {figures}"))
    print(f"Wrote {table} and {plot}.")
    return 0


def _pipeline(config: Config, registry: Registry, text: str | None) -> Pipeline:
    text = config.pipeline if text is None else storable(text)
    return registry.parse(BUILT_IN_PRESETS.get(text.strip().lower(), text))

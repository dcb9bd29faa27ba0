"""Everything that the chat does with Step objects, as functions that can run in either process.

Each takes a registry and then values that can be pickled. It returns plain data, as its annotation
says, or raises PipelineError.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...config.text import NotTextError, decode_text
from ...strategies import Picker, PipelineError, Population, Registry, Rewinder, Step
from ...strategies.errors import clip
from ...strategies.pipeline import editing
from ...strategies.pipeline.lint import advise
from ...strategies.pipeline.parameters import parameters_of, show_value, values_of
from ...strategies.pipeline.parser import read_value
from ...strategies.pipeline.pipeline import Pipeline, show_step
from ...strategies.pipeline.variation import vary
from ...strategies.presets import from_generation_config, import_preset
from ...strategies.presets.translation import Imported


@dataclass(frozen=True)
class ParsedStep:
    """A step whose values its own code has accepted."""

    name: str
    text: str
    # Each parameter's value, as it is typed.
    values: dict[str, str]
    is_picker: bool
    # Whether it may be unusable with one model or in one server: it has a prepare(), goes back,
    # forks, or names a file or a secret.
    needs_check: bool


@dataclass(frozen=True)
class ParsedPipeline:
    """A valid pipeline. `text` is the form that is shown and stored."""

    text: str
    steps: list[ParsedStep]
    is_greedy: bool
    # Sentences on the steps that will not do what they seem to.
    advice: list[str]

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    def find(self, which: str) -> ParsedStep:
        """The step at a position, or the first step with a name."""
        return self.steps[editing.find_among(self.names, which)]


@dataclass(frozen=True)
class ParsedPreset:
    """A preset that has been read, with notes on what did not carry over."""

    pipeline: ParsedPipeline
    program: str
    # The name stored in the file, if it has one.
    name: str
    notes: list[str]
    # The text of each file that the pipeline names and that must be saved with it, by name.
    files: dict[str, str]


def parse(registry: Registry, text: str) -> ParsedPipeline:
    return _plain_pipeline(registry.parse(text))


def parse_steps(registry: Registry, text: str) -> list[ParsedStep]:
    """The steps in pipeline text, with no picker added."""
    return [_plain_step(step) for step in registry.build_steps(text)]


def edit(
    registry: Registry, text: str, change: Callable[..., Pipeline], *arguments: object
) -> ParsedPipeline:
    """The result of `change(pipeline, *arguments)`. A ParsedStep among them arrives as a Step."""
    built = [
        registry.build_steps(argument.text)[0] if isinstance(argument, ParsedStep) else argument
        for argument in arguments
    ]
    # Parsed again, since it is the text that will be stored and read.
    return parse(registry, str(change(registry.parse(text), *built)))


def parse_varied(registry: Registry, base: str, text: str, most: int) -> dict[str, ParsedPipeline]:
    """The pipeline for each value in STEP[.PARAMETER]=VALUES, by a name such as top_k=5."""
    varied = vary(registry.parse(base), text, registry.find, most)
    is_first = varied.parameter == parameters_of(registry.find(varied.step))[0].name
    target = varied.step if is_first else f"{varied.step}.{varied.parameter}"
    return {
        f"{target}={value}": parse(registry, str(pipeline))
        for value, pipeline in varied.pipelines.items()
    }


def with_parameter(pipeline: Pipeline, which: str, name: str, text: str, value: object) -> Pipeline:
    """A change for `edit`: sets a parameter to `value`, which was typed as `text`."""
    index = editing.find(pipeline, which)
    current = values_of(pipeline.steps[index])
    key = next((known for known in current if known.lower() == name.lower()), name)
    # For a parameter that takes text, "12" is text too.
    stays_text = isinstance(current.get(key), str) and not isinstance(read_value(text), str)
    return editing.change(pipeline, index, {key: text.strip() if stays_text else value})


def read_preset_file(
    registry: Registry, name: str, data: bytes, remedies: Mapping[str, str], may_save: bool = False
) -> ParsedPreset:
    try:
        text = decode_text(data)
    except NotTextError as error:
        raise PipelineError(f"{clip(name, 60)} {error}.") from None
    return _plain_preset(import_preset(text, registry, remedies, may_save))


def read_generation_config(
    registry: Registry, config: Mapping[str, object], remedies: Mapping[str, str]
) -> ParsedPreset:
    return _plain_preset(from_generation_config(config, registry, remedies))


def _plain_step(step: Step) -> ParsedStep:
    text = show_step(step)
    prepares = type(step).prepare is not Step.prepare
    return ParsedStep(
        name=step.name,
        text=text,
        values={name: show_value(value) for name, value in values_of(step).items()},
        is_picker=isinstance(step, Picker),
        needs_check=prepares or isinstance(step, Rewinder | Population) or "@" in text,
    )


def _plain_pipeline(pipeline: Pipeline) -> ParsedPipeline:
    steps = [_plain_step(step) for step in pipeline.steps]
    return ParsedPipeline(str(pipeline), steps, editing.is_greedy(pipeline), advise(pipeline))


def _plain_preset(imported: Imported) -> ParsedPreset:
    pipeline = _plain_pipeline(imported.pipeline)
    return ParsedPreset(
        pipeline, imported.program, imported.name, list(imported.notes), dict(imported.files)
    )

"""Points out orders that cannot do what they seem to."""

from collections.abc import Iterator, Sequence

from ...config.language import listed, tr
from ..errors import clip
from ..step import Step
from ..steps.cuts import TopK
from ..steps.pickers import AdaptiveP, Greedy, Mirostat, Multinomial
from ..steps.words import LogitBias
from .pipeline import Pipeline, show_step


def advise(pipeline: Pipeline) -> list[str]:
    """A sentence for each problem with the order of the steps."""
    steps = pipeline.steps
    if len(steps) > 1 and isinstance(steps[-2], Greedy):
        return [
            tr(
                "greedy leaves one token, so all the replies of {step} are the same.",
                step=steps[-1].name,
            )
        ]
    for index, step in enumerate(steps):
        idle = [later for later in steps[index + 1 :] if type(later) not in (Multinomial, Greedy)]
        if step.step_facts().leaves_one_token and idle:
            return [
                tr(
                    "{step} leaves one token, so {later} after it can do nothing.",
                    step=_show(step),
                    later=_names(idle),
                )
            ]
    return [*_after_a_cut(steps), *_repeated_top_k(steps), *_picker(steps)]


def _after_a_cut(steps: Sequence[Step]) -> Iterator[str]:
    cut = None
    for step in steps:
        if cut and step.step_facts().forbids_tokens:
            yield tr(
                "{step} comes after {cut}. When that leaves only forbidden tokens, "
                "one of them is used anyway. Move it first.",
                step=step.name,
                cut=_show(cut),
            )
        elif cut and isinstance(step, LogitBias) and any(step.biases.values()):
            yield tr(
                "logit_bias comes after {cut}, so it can only choose among the tokens "
                "that are left. Move it first.",
                cut=_show(cut),
            )
        elif cut and isinstance(step, Mirostat):
            yield tr(
                "mirostat makes its own cut, and after {cut} may never reach its target.",
                cut=_show(cut),
            )
        elif not cut and _cuts(step):
            cut = step


def _repeated_top_k(steps: Sequence[Step]) -> Iterator[str]:
    tightest = None
    for step in steps:
        if isinstance(step, TopK) and step.k:
            if tightest and tightest.k <= step.k:
                yield tr(
                    "{step} can do nothing after {cut}.", step=_show(step), cut=_show(tightest)
                )
            else:
                tightest = step


def _picker(steps: Sequence[Step]) -> Iterator[str]:
    *before, picker = steps
    if isinstance(picker, AdaptiveP) and not any(map(_cuts, before)):
        yield tr("adaptive_p without a cut such as min_p before it draws from the whole tail.")
    idle: list[Step] = []
    while isinstance(picker, Greedy) and before and before[-1].step_facts().keeps_top_token:
        idle.insert(0, before.pop())
    if idle:
        yield tr(
            "greedy takes the top token, which {steps} before it cannot change.", steps=_names(idle)
        )


def _cuts(step: Step) -> bool:
    facts = step.step_facts()
    return facts.cuts and not facts.is_noop


def _show(step: Step) -> str:
    return clip(show_step(step))


def _names(steps: Sequence[Step]) -> str:
    *most, last = dict.fromkeys(step.name for step in steps)
    return tr("{most} and {last}", most=listed(most), last=last) if most else last

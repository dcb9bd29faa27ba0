"""The built-in steps have no more than plugins do, and plugins' facts count as theirs do."""

import ast
import dataclasses
import importlib.util
import re
from pathlib import Path

import pytest
import torch

from samplecord import strategies
from samplecord.strategies import Candidates, PipelineError, Step, StepFacts
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.lint import advise
from samplecord.strategies.pipeline.parameters import build_step
from samplecord.strategies.pipeline.pipeline import Pipeline

ROOT = Path(__file__).parents[2]
SOURCES = sorted(path.relative_to(ROOT) for path in (ROOT / "strategies").rglob("*.py"))
LIKE_PLUGINS = [path for path in SOURCES if "steps" in path.parts or "adapter" in path.stem]


def nodes_of(path):
    return list(ast.walk(ast.parse((ROOT / path).read_bytes())))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("path", LIKE_PLUGINS, ids=str)
def test_a_built_in_step_imports_only_the_public_api(path):
    package = ".".join(["samplecord", *path.parent.parts])
    for node in nodes_of(path):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if re.match(r"samplecord\.(?!strategies\.steps\b)", module):
                # tr only translates samplecord's own messages, so a plugin has no use for it.
                assert {alias.name for alias in node.names} <= {*strategies.__all__, "tr"}


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_an_underscored_member_stays_in_its_module_or_class(path):
    nodes = nodes_of(path)
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own |= {node.attr for node in attributes if ast.unparse(node.value) == "self"}
    assert {node.attr for node in attributes if is_private(node.attr)} <= own
    assert not [
        node.name for node in nodes if isinstance(node, ast.alias) and is_private(node.name)
    ]


def missing_from_the_guide(names):
    pages = [ROOT / "docs" / page for page in ("plugins.md", "primitives.md")]
    guide = "".join(page.read_text(encoding="utf-8") for page in pages)
    return [name for name in names if not re.search(rf"[.`]{name}[`(.]", guide)]


@pytest.mark.parametrize(
    "name",
    [
        "Candidates",
        "Constraint",
        "Context",
        "Continuation",
        "Hold",
        "Picker",
        "Population",
        "Reply",
        "Rewind",
        "Rewinder",
        "Simulation",
        "Step",
        "StepFacts",
        "Vocabulary",
    ],
)
def test_every_public_member_is_in_the_guide(name):
    kind = getattr(strategies, name)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else []
    members = [*vars(kind), *(field.name for field in fields)]
    public = [member for member in members if not member.startswith(("_", "model_"))]
    assert missing_from_the_guide([name, *public]) == []


def test_every_exported_name_is_in_the_manual():
    pages = [ROOT / "docs" / page for page in ("plugins.md", "primitives.md", "lab.md")]
    words = set(re.findall(r"\w+", "".join(page.read_text(encoding="utf-8") for page in pages)))
    assert set(strategies.__all__) - words == set()


def test_step_takes_no_further_name_from_plugins():
    names = {name for name in vars(Step) if not name.startswith(("_", "model_"))}
    assert names == {"credit", "prepare", "apply", "accept", "step_facts"}


def test_the_helpers_take_plain_lists_and_ignore_ids_that_are_gone():
    candidates = Candidates(torch.tensor([9, 2, 5]), torch.tensor([1.0, 3, 3]))
    assert (5 in candidates, 4 in candidates) == (True, False)
    indices, alive = candidates.locate([9, 4, 2])
    assert [candidates.id_at(int(index)) for index in indices] == [9, 2]
    assert alive.tolist() == [True, False, True]
    assert candidates.top(1).ids.tolist() == candidates.without([2, 5, 9]).ids.tolist() == [2]
    assert len(candidates.without([])) == 3
    assert candidates.add_to_logits([9, 9, 4], torch.tensor([2, 2, 50])).top(1).ids.tolist() == [9]


def declaring(answer):
    class Mine(Step):
        name = "mine"

        def step_facts(self):
            return answer()

    return build_step(Mine, {})


@pytest.mark.parametrize(
    ("stage", "index"),
    [("first", 0), ("bias", 1), ("temperature", 2), ("penalty", 3), (None, 3), ("cut", 4)],
)
def test_a_plugins_step_goes_to_the_end_of_its_stage(registry, stage, index):
    pipeline = registry.parse("no_repeat_ngram(3) -> temperature(2) -> dry(1) -> xtc(1)")
    step = declaring(lambda: StepFacts(stage=stage))
    assert editing.add(pipeline, step).steps.index(step) == index


@pytest.mark.parametrize(
    ("facts", "before", "after", "advice"),
    [
        ({"cuts": True}, "slow", 'ban(["a"])', "ban comes after mine"),
        ({"forbids_tokens": True}, "top_k(5)", "slow", "mine comes after top_k(5)"),
        ({"leaves_one_token": True}, "slow", "dry(1)", "mine leaves one token"),
        ({"keeps_top_token": True}, "slow", "greedy", "which mine before it cannot change"),
    ],
)
def test_a_plugins_facts_bring_advice(registry, facts, before, after, advice):
    def advice_with(step):
        return advise(Pipeline([*registry.build_steps(before), step, *registry.build_steps(after)]))

    assert advice in advice_with(declaring(lambda: StepFacts(**facts)))[0]
    assert advice_with(declaring(StepFacts)) == []


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: None, "must return StepFacts"),
        (lambda: StepFacts(stage="cuts"), "must be one of first, bias"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_faulty_facts_refuse_the_step(answer, reason):
    with pytest.raises(PipelineError, match=f"mine could not be set up: .*{reason}"):
        declaring(answer)

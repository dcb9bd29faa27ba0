"""Plugin files, as their authors write them."""

_CUTOFF = '''\
from pydantic import Field
from samplecord.strategies import Candidates, Context, Step, hookimpl

class Cutoff(Step):
    """Drop tokens less likely than a floor."""
    name = "cutoff"
    floor: float = Field(0.01, ge=0, le=1, description="Lowest probability kept")

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.keep(candidates.probs >= self.floor)

@hookimpl
def sampling_steps():
    return [Cutoff]
'''


def write_plugin(path, old="", new="", encoding="utf-8"):
    """A plugin with the step `cutoff`, with one piece of its text replaced."""
    assert old in _CUTOFF
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_CUTOFF.replace(old, new) if old else _CUTOFF, encoding=encoding)
    return path


_FAULTY = """\
import os
from pathlib import Path

from pydantic import field_serializer, field_validator
from samplecord.strategies import Step, StepFacts, hookimpl

ORDER = Path(__file__).with_suffix(".order")

def obey(moment):
    when, _, fault = (ORDER.read_text() if ORDER.exists() else "").partition(" ")
    if when != moment:
        return
    ORDER.with_suffix(".tmp").write_text(str(os.getpid()))
    ORDER.with_suffix(".tmp").replace(ORDER.with_suffix(".pid"))
    if fault == "hang":
        # A loop in C that holds the GIL and looks at no signal.
        sum(range(10**15))
    if fault == "crash":
        os._exit(7)
    raise {"exit": SystemExit(3), "interrupt": KeyboardInterrupt()}[fault]

obey("import")

class Faulty(Step):
    name = "faulty"
    level: int = 0

    @field_validator("level")
    @classmethod
    def validate_level(cls, level):
        obey("validator")
        return level

    @field_serializer("level")
    def serialize_level(self, level):
        obey("serializer")
        return level

    def model_post_init(self, context):
        obey("constructor")

    def step_facts(self):
        obey("facts")
        return StepFacts()

    def apply(self, candidates, context):
        return candidates

@hookimpl
def sampling_steps():
    return [Faulty]
"""


class FaultyPlugin:
    """The file shaky.py, whose step `faulty` works until it is told how to go wrong."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "shaky.py"
        self.path.write_text(_FAULTY)

    def order(self, moment="", fault=""):
        self.path.with_suffix(".pid").unlink(missing_ok=True)
        self.path.with_suffix(".order").write_text(f"{moment} {fault}")

    def victim(self):
        """The id of the process that has obeyed the order, if one has."""
        file = self.path.with_suffix(".pid")
        return int(file.read_text()) if file.exists() else None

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

"""A plugin that writes down the logits that the worker's sampler is given."""

from pathlib import Path

from samplecord.strategies import Candidates, Context, Step, hookimpl


class Record(Step):
    """Append each token's logits to a file."""

    name = "record"
    path: str

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        with Path(self.path).open("ab") as file:
            file.write(candidates.logits[candidates.ids.argsort()].numpy().tobytes())
        return candidates


@hookimpl
def sampling_steps() -> list[type[Step]]:
    return [Record]

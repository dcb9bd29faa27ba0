"""A plugin that makes a reply tell where it was written."""

import os

from samplecord.strategies import Picker, hookimpl

GREETING = "replica"


class Whereabouts(Picker):
    """Say the process id of the replica, and then end or go on for ever."""

    name = "whereabouts"
    endless: bool = False

    def pick(self, candidates, context):
        said = context.vocabulary.encode(f"{GREETING} {os.getppid()} .")
        if len(context.reply) < len(said):
            return said[len(context.reply)]
        return said[-1] if self.endless else min(context.vocabulary.end_ids)


@hookimpl
def sampling_steps():
    return [Whereabouts]

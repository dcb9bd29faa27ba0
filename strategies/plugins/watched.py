"""A registry for a child process, whose parent must know which plugin hung or crashed."""

from collections.abc import Iterable

from ...config.language import tr
from ..errors import PipelineError, describe_fault
from ..pipeline.parser import Call
from ..pipeline.pipeline import show_step
from ..sampler import StepWatcher
from ..step import Step
from .loader import Source
from .registry import Registry


class WatchedRegistry(Registry):
    """Tells `watcher` the name of each plugin step while it is built, and None afterwards."""

    def __init__(
        self, sources: Iterable[Source], watcher: StepWatcher, previous: Registry | None = None
    ) -> None:
        super().__init__(sources, previous)
        self._watcher = watcher

    def build_call(self, call: Call) -> Step:
        plugin = self.suppliers.get(call.name)
        if not plugin or plugin.source.kind == "built-in":
            return super().build_call(call)
        self._watcher(call.name)
        try:
            step = super().build_call(call)
            # Runs the step's serializers while the watcher knows whose they are.
            show_step(step)
            return step
        except PipelineError:
            raise
        except BaseException as fault:
            # Even KeyboardInterrupt is the plugin's own, since a child process ignores Ctrl-C.
            problem = describe_fault(fault)
            raise PipelineError(
                tr("{name} could not be set up: {problem}", name=call.name, problem=problem)
            ) from fault
        finally:
            self._watcher(None)

"""The backend for replicas on Ray. It runs in the main process."""

from collections.abc import Callable, Sequence

from ...config.language import marked
from ...config.servers import RayOptions
from ...strategies.plugins.loader import Source
from ..worker.process import WorkerProcess
from ..worker.supervisor import LocalBackend
from .environment import require_ray


class RayBackend(LocalBackend):
    """A LocalBackend whose child process is a gateway to Ray, and not a worker."""

    def __init__(
        self,
        options: RayOptions,
        sources: Sequence[Source],
        on_restart: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(options.model_options(), sources, on_restart)
        self._ray_options = options
        # The gateway shows no progress while it waits for a replica.
        self._launch_seconds += options.wait_timeout

    async def _spawn(self) -> WorkerProcess:
        require_ray()
        options = self._ray_options.model_dump_json()
        return await WorkerProcess.spawn("ray_serve.gateway", options)

    def _explain_end(self, code: int | None) -> str:
        return marked("The connection to the model's replicas was lost. Try again in a minute.")

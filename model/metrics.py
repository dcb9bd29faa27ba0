"""What the generator has done since it started."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ..config.language import tr
from .events import Finished, Started
from .queue import FairQueue
from .request import Request

_FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_MOST_TOKENS = 2**24


class Metrics:
    """Prometheus counters, and a summary of them for people."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._replies = self._counter("replies", "Replies that have ended")
        self._failures = self._counter("failures", "Replies that failed")
        self._restarts = self._counter("worker_restarts", "Times that a worker had to restart")
        self._tokens = self._counter("generated_tokens", "Tokens generated")
        self._seconds = self._counter("generation_seconds", "Time from first to last token")
        self._prompt_tokens = self._counter("prompt_tokens", "Tokens in prompts")
        self._cached_tokens = self._counter("cached_tokens", "Prompt tokens found in the cache")
        self._cache_hits = self._counter("cache_hits", "Replies that found cached tokens")
        self._first_token = Histogram(
            "samplecord_time_to_first_token_seconds",
            "From a request to its first text, with the wait in line",
            buckets=_FIRST_TOKEN_BUCKETS,
            registry=self.registry,
        )
        self._gauge("tokens_per_second", "Mean speed of one reply", self._speed)

    def watch(self, queue: FairQueue) -> None:
        self._gauge("queue_depth", "Requests that wait in line", lambda: queue.waiting)
        self._gauge("replies_running", "Replies being generated", lambda: queue.running)

    def count_restart(self) -> None:
        self._restarts.inc()

    def count_reply(self, has_failed: bool) -> None:
        self._replies.inc()
        if has_failed:
            self._failures.inc()

    def count_first_text(self, request: Request, seconds: float) -> None:
        # The text of a prefix comes at once, before the model has done anything.
        if not request.prefix:
            self._first_token.observe(seconds)

    def count_tokens(
        self, request: Request, started: Started, finished: Finished, seconds: float
    ) -> None:
        # A request for a trace of its prefix generates nothing.
        if not request.max_tokens:
            return
        forced = len(request.prefix)
        self._tokens.inc(
            max(0, len(finished.token_ids) - forced) or _plausible(finished.token_count)
        )
        self._seconds.inc(seconds)
        self._prompt_tokens.inc(
            len(started.prompt_ids) + forced or _plausible(finished.prompt_count)
        )
        if cached := _plausible(finished.cached_tokens):
            self._cached_tokens.inc(cached)
            self._cache_hits.inc()

    def summary(self) -> list[str]:
        def value(name: str) -> str:
            return f"{self._read(name):,.0f}"

        wait = self._ratio("time_to_first_token_seconds_sum", "time_to_first_token_seconds_count")
        cached = self._ratio("cached_tokens_total", "prompt_tokens_total")
        return [
            tr(
                "queue: {waiting} waiting, {running} running",
                waiting=value("queue_depth"),
                running=value("replies_running"),
            ),
            tr(
                "replies: {count}, with {failures} failures",
                count=value("replies_total"),
                failures=value("failures_total"),
            ),
            tr("time to first token: {wait:.2f} s on average", wait=wait),
            tr("speed: {speed:.1f} tokens/s for one reply, on average", speed=self._speed()),
            tr(
                "cache hits: {count} replies, {cached:.0%} of prompt tokens",
                count=value("cache_hits_total"),
                cached=cached,
            ),
            tr("worker restarts: {count}", count=value("worker_restarts_total")),
        ]

    def _speed(self) -> float:
        # Read directly: collecting the registry from inside one of its gauges would never end.
        tokens, seconds = (
            next(iter(counter.collect())).samples[0].value
            for counter in (self._tokens, self._seconds)
        )
        return tokens / seconds if seconds else 0

    def _ratio(self, part: str, whole: str) -> float:
        return self._read(part) / (self._read(whole) or 1)

    def _read(self, name: str) -> float:
        return self.registry.get_sample_value(f"samplecord_{name}") or 0

    def _counter(self, name: str, meaning: str) -> Counter:
        return Counter(f"samplecord_{name}", meaning, registry=self.registry)

    def _gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"samplecord_{name}", meaning, registry=self.registry).set_function(read)


def _plausible(count: int) -> int:
    """A count that a server reported, or 0 if it cannot be true."""
    return count if 0 <= count <= _MOST_TOKENS else 0

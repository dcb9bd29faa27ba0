"""Rate limits, and the faults that a test can inject."""

import time
from collections import Counter
from dataclasses import dataclass

# Requests and seconds, in each channel or with each interaction's token.
_BUCKETS = {"send": (5, 5), "edit": (5, 5), "delete": (5, 5), "typing": (5, 5)}
_BUCKETS |= {"follow_up": (5, 2), "edit_response": (5, 2)}
# All of a webhook's routes share one bucket, and all of a channel's webhooks a limit on posting.
_BUCKETS |= {"webhook": (5, 2)}
_WEBHOOK_POSTS = (30, 60)
_GLOBAL = (50, 1)


@dataclass
class Fault:
    # An HTTP status, or 0 to cut the connection with no answer.
    status: int
    code: int = 0
    # The request takes effect, and only its answer is lost.
    late: bool = False
    # For a 429.
    retry_after: float = 0.05
    is_global: bool = False


class Faults:
    def __init__(self):
        self._planned = {}
        # Given a route's name, may return a fault for any request that has none planned.
        self.source = lambda route: None
        # Given an event's name, says whether to deliver it twice.
        self.duplicate = lambda event: False
        self.injected = Counter()

    def add(self, route, fault, times=1, after=0):
        """A route's name is its handler's: "send", "edit", "respond", "download" and so on."""
        fault = Fault(fault) if isinstance(fault, int) else fault
        self._planned.setdefault(route, []).extend([None] * after + [fault] * times)

    def clear(self):
        self._planned.clear()

    def take(self, route):
        fault = self._planned[route].pop(0) if self._planned.get(route) else self.source(route)
        if fault:
            self.injected["global 429" if fault.is_global else str(fault.status or "reset")] += 1
        return fault


class RateLimits:
    """Fixed windows, which pass `pace` times as fast as Discord's."""

    def __init__(self, pace):
        self._pace = pace
        self._windows = {}
        self.exceeded = Counter()

    def count(self, route, scope, globally):
        """The answer's headers, and a 429 if the request is over a limit.

        `globally` is whose overall limit it counts against, if anyone's: "bot" or "address".
        """
        if globally:
            left, wait = self._count(globally, *_GLOBAL)
            if left < 0:
                self.exceeded["global"] += 1
                return {}, Fault(429, retry_after=wait, is_global=True)
        limit, seconds = _BUCKETS.get(route, (1000, 1))
        left, wait = self._count((route, scope), limit, seconds)
        headers = {"Bucket": route, "Limit": limit, "Remaining": max(left, 0)}
        headers |= {"Reset-After": f"{wait:.3f}", "Reset": time.time() + wait}
        headers = {f"X-RateLimit-{name}": str(value) for name, value in headers.items()}
        if left < 0:
            self.exceeded[route] += 1
        return headers, Fault(429, retry_after=wait) if left < 0 else None

    def count_webhook_post(self, channel):
        """A 429 if the channel has had too many. No header tells of this limit beforehand."""
        left, wait = self._count(("webhook posts", channel), *_WEBHOOK_POSTS)
        if left >= 0:
            return None
        self.exceeded["webhook posts"] += 1
        return Fault(429, retry_after=wait)

    def _count(self, key, limit, seconds):
        now = time.monotonic()
        end, used = self._windows.get(key, (0, 0))
        if now >= end:
            end, used = now + seconds / self._pace, 0
        self._windows[key] = end, used + 1
        return limit - used - 1, end - now + 0.001

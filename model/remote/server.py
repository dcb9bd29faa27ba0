"""HTTP to one server: requests, retries, streamed messages, and errors that are safe to show."""

import asyncio
import contextlib
import email.utils
import itertools
import json
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp

from ...config.language import marked, tr
from ...config.servers import RemoteOptions
from ...strategies.errors import clip
from ..errors import ErrorCode

_LONGEST_MESSAGE = 2**22
_FIRST_PAUSE = 0.5
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|maximum model length|too many tokens"
    r"|(prompt|input) is too long|input token count",
    re.IGNORECASE,
)
# Where servers put the words of an error. Other keys may repeat the request.
_WORDY_KEYS = ("error", "message", "detail", "msg", "loc", "param", "metadata", "raw")
# Stands for the [DONE] that ends a stream, which JSON's null does not.
DONE = object()
UNREADABLE = marked(
    "The model's server sent something that is not a chat reply. Check url and dialect."
)
_WRONG_KEY = marked(
    "The model's server refused access ({status}). Check the key in api_key_env's variable."
)
_NO_KEY = marked("The model's server refused access ({status}). Set api_key_env.")
_REDIRECTED = marked(
    "The model's server answered {status}. Redirects are not followed: put the final address in "
    "url."
)


class ServerError(Exception):
    """A failed request. The message is for users, so it holds neither key nor address.

    It is only marked, and is filled in with `values` when it is read, since the log gets it too.
    """

    def __init__(
        self,
        message: str,
        values: Mapping[str, object] | None = None,
        *,
        status: int = 0,
        said: str = "",
        retryable: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self._values = values or {}
        self.status = status
        # All of the server's own words. They may hold the key, so they are never shown.
        self.said = said
        self.is_bad_request = status in (400, 422)
        self.code = ErrorCode.INVALID_REQUEST if self.is_bad_request else ErrorCode.UNAVAILABLE
        # Whether the same request could work a little later.
        self.retryable = retryable
        self.retry_after = retry_after

    def __str__(self) -> str:
        return tr(self.args[0], **self._values)


class ContextTooLongError(ServerError):
    """The server found the prompt too long for its context window."""


class Server:
    """An HTTP session with one server."""

    def __init__(self, root: str, key: str | None, options: RemoteOptions) -> None:
        self._root = root
        self._key = key
        self.options = options
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(total=None, connect=options.connect_timeout),
            # The queue in front of the backend bounds the connections.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, path: str, body: Any = None) -> Any:
        """One JSON answer: to a GET, or to a POST if there is a body. Failures are retried."""
        seconds = self.options.first_token_timeout
        for retries in itertools.count():
            try:
                async with asyncio.timeout(seconds), self._response(path, body) as response:
                    return self._parse(await _read_whole(response))
            except TimeoutError:
                raise ServerError(
                    marked("The model's server gave no answer in {seconds:g} s."),
                    {"seconds": seconds},
                ) from None
            except ServerError as error:
                await self.pause_or_raise(error, retries)

    async def pause_or_raise(self, error: ServerError, retries: int) -> None:
        """Wait before another try, with `retries` made so far, or raise if there is to be none."""
        longest = self.options.longest_retry_wait
        if error.retryable and error.retry_after > longest:
            raise ServerError(
                marked("{error} It asks for a pause of {seconds:,.0f} s."),
                {"error": error, "seconds": error.retry_after},
            )
        if not error.retryable or retries >= self.options.retries:
            raise error
        # Spread out, so that replies that failed together do not return together.
        pause = _FIRST_PAUSE * 2**retries * random.uniform(0.75, 1.25)
        await asyncio.sleep(max(error.retry_after, min(pause, longest)))

    async def stream(self, path: str, body: Any) -> AsyncGenerator[Any]:
        """Each JSON message as it arrives, and DONE for [DONE]. Closing this ends the request."""
        async with self._response(path, body) as response:
            if response.content_type == "application/json":
                # Not every server streams when it is asked to.
                yield self._parse(await _read_whole(response))
                return
            async for message in _messages(_lines(response)):
                yield DONE if message.strip() == b"[DONE]" else self._parse(message)

    @contextlib.asynccontextmanager
    async def _response(self, path: str, body: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        # aiohttp's errors carry the address and the headers, so none of them is passed on.
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self._root + path,
                json=body,
                # Only the config says where a conversation may be sent.
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise self._refusal(response, await _read_whole(response))
                yield response
        except aiohttp.ClientSSLError:
            raise ServerError(
                marked("No secure connection to the model's server could be made.")
            ) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ServerError(
                marked("The model's server cannot be reached."), retryable=True
            ) from None
        except aiohttp.ClientError:
            raise connection_broke() from None

    def _parse(self, data: bytes) -> Any:
        try:
            # int() would raise for a count with thousands of digits.
            message = json.loads(data.decode("utf-8-sig", "replace"), parse_int=float)
        except (ValueError, RecursionError):
            raise ServerError(UNREADABLE) from None
        if isinstance(message, dict) and (message.get("error") or message.get("object") == "error"):
            # llama-server has the same words for a cache that other requests have filled.
            too_long = _TOO_LONG.search(str(message)) and "server_error" not in str(message)
            kind = ContextTooLongError if too_long else ServerError
            text, values = (
                marked("The model's server failed{quote}."),
                {"quote": self._quote(message)},
            )
            raise kind(text, values, said=" ".join(_words(message)), retryable=True)
        return message

    def _refusal(self, response: aiohttp.ClientResponse, data: bytes) -> ServerError:
        status = response.status
        try:
            said = json.loads(data.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            said = None
        words = " ".join(_words(said))
        values = {"status": status, "quote": self._quote(said)}
        # A 403 has many causes, such as moderation, a region or a budget. A 401 has one.
        if status == 401 or (status == 403 and not words):
            return ServerError(_WRONG_KEY if self._key else _NO_KEY, values, status=status)
        if 300 <= status < 400:
            return ServerError(_REDIRECTED, values, status=status)
        message = marked("The model's server answered {status}{quote}.")
        if status == 413 or (status in (400, 422) and _TOO_LONG.search(str(said))):
            return ContextTooLongError(message, values, status=status)
        wait = _seconds_until(response.headers.get("Retry-After", ""))
        retryable = status in _RETRYABLE_STATUSES
        return ServerError(
            message, values, status=status, said=words, retryable=retryable, retry_after=wait
        )

    def _quote(self, said: Any) -> str:
        """A colon and the server's own words, if it had any."""
        words = next(_words(said), "")
        if not words:
            return ""
        if self._key:
            words = _without_key(words, self._key)
        words = re.sub(r"https?://\S+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?", "[address]", words[:2000])
        return f": {clip(words.encode(errors='replace').decode(), 300).removesuffix('.')}"


def connection_broke() -> ServerError:
    return ServerError(marked("The connection to the model's server broke off."), retryable=True)


def _words(said: Any) -> Iterator[str]:
    """The texts in an error's JSON, the main one first."""
    pending = [said]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [item.get(key) for key in reversed(_WORDY_KEYS)]
        elif isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, str) and item.strip():
            yield item


def _without_key(text: str, key: str) -> str:
    """The text without the words that hold a part of the key, as in "sk-ab***wxyz"."""
    parts = {key[:5], key[-4:], *(key[start : start + 8] for start in range(len(key) - 7))}
    words = text.split()[:300]
    return " ".join("[hidden]" if any(part in word for part in parts) else word for word in words)


async def _read_whole(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        _check_size(data)
    return bytes(data)


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        _check_size(rest)
        for line in lines:
            yield line.removesuffix(b"\r")
    # The end of the body also ends its last line and its last event.
    yield rest
    yield b""


async def _messages(lines: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The data of server-sent events, or JSON lines."""
    data = b""
    async for line in lines:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if name == b"data":
            data += value + b"\n"
            _check_size(data)
        elif name == b"error":
            yield b'{"error": %b}' % value
        elif not line:
            if data.strip():
                yield data
            data = b""
        elif name not in (b"", b"event", b"id", b"retry"):
            yield line


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > _LONGEST_MESSAGE:
        raise ServerError(marked("The model's server sent a message of over 4 MiB."))


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0

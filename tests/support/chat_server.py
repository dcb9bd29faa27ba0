"""A scripted chat server on loopback, which follows the API of OpenAI, vLLM or Ollama."""

import asyncio
import contextlib
import json
import time

from aiohttp import test_utils, web

KEY = "sk-test-0123456789"
DONE = b"data: [DONE]\n\n"
# Parts of a script that are not bytes to send.
HANG, CUT = "hang", "cut"

_OPENAI_FIELDS = {"model", "messages", "stream", "stream_options", "seed", "logit_bias"}
_OPENAI_FIELDS |= {"max_tokens", "max_completion_tokens", "temperature", "top_p"}
_OPENAI_FIELDS |= {"frequency_penalty", "presence_penalty", "reasoning_effort"}
_OPENAI_FIELDS |= {"response_format"}
_VLLM_FIELDS = {"top_k", "min_p", "repetition_penalty", "bad_words", "chat_template_kwargs"}
_VLLM_FIELDS |= {"structured_outputs", "min_tokens"}


def event(message):
    return b"data: %b\n\n" % json.dumps(message, ensure_ascii=False).encode()


def delta(finish=None, **said):
    return event({"choices": [{"index": 0, "delta": said, "finish_reason": finish}]})


def saying(*pieces, finish="stop"):
    usage = {"prompt_tokens": 9, "completion_tokens": 77}
    usage["prompt_tokens_details"] = {"cached_tokens": 4}
    return [
        delta(role="assistant", content=""),
        *(delta(content=piece) for piece in pieces),
        delta(finish),
        event({"choices": [], "usage": usage}),
        DONE,
    ]


def refusal(status, message="No", **headers):
    body = {"error": {"message": message, "type": "invalid_request_error", "code": status}}
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response(body, status=status, headers=named)


def gpt_5(body):
    """The objections of OpenAI's GPT-5, one at a time."""
    if "max_tokens" in body:
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if body.get("temperature", 1) != 1:
        return "Unsupported value: 'temperature' does not support that. Only the default (1) is."
    if "top_p" in body:
        return "Unsupported parameter: 'top_p' is not supported with this model."
    if body.get("reasoning_effort") == "none":
        return "Unsupported value: 'reasoning_effort' does not support 'none'. Use 'minimal'."
    if body["max_completion_tokens"] < 200:
        return "Could not finish the message because max_tokens or model output limit was reached."


class ChatServer:
    # What Ollama says that its model can do.
    capabilities = None

    def __init__(self, dialect):
        self.dialect = dialect
        self.url = ""
        # One for each coming request: a response, a list of parts, or a function of the body.
        self.script = []
        # Given a request's body, the words of a 400 or None. It stands for one service's rules.
        self.objection = lambda body: None
        self.bodies, self.headers, self.times = [], [], []
        self.hung_up = asyncio.Event()

    async def models(self, request):
        model = {"id": "big"} | ({"max_model_len": 1000} if self.dialect == "vllm" else {})
        return web.json_response({"object": "list", "data": [model]})

    async def chat(self, request):
        body = await request.json()
        self.bodies.append(body)
        self.headers.append(request.headers)
        self.times.append(time.monotonic())
        if problem := self.objection(body) or self._problem(body):
            return refusal(400, problem)
        answer = self.script.pop(0) if self.script else saying("Hello")
        answer = answer(body) if callable(answer) else answer
        return await self._stream(request, answer) if isinstance(answer, list) else answer

    async def show(self, request):
        return web.json_response({"model_info": {}, "capabilities": self.capabilities})

    async def ollama_chat(self, request):
        body = await request.json()
        self.bodies.append(body)
        if problem := self.objection(body):
            return web.json_response({"error": problem}, status=400)
        return web.json_response({"message": {"content": "Hello"}, "done": True, "eval_count": 1})

    def _problem(self, body):
        known = _OPENAI_FIELDS | (_VLLM_FIELDS if self.dialect == "vllm" else set())
        if unknown := body.keys() - known:
            return f"Unrecognized request argument supplied: {min(unknown)}"
        penalties = [body.get(f"{name}_penalty", 0) for name in ("frequency", "presence")]
        in_range = 0 <= body.get("temperature", 1) <= 2 and 0 < body.get("top_p", 1) <= 1
        return None if in_range and max(map(abs, penalties)) <= 2 else "A value is out of range"

    async def _stream(self, request, parts):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            for part in parts:
                if part == HANG:
                    while True:
                        await response.write(b": ping\n\n")
                        await asyncio.sleep(0.02)
                elif part == CUT:
                    request.transport.close()
                else:
                    await response.write(part)
                    await asyncio.sleep(0)
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.set()
        return response


@contextlib.asynccontextmanager
async def chat_server(dialect="openai"):
    server, application = ChatServer(dialect), web.Application()
    application.router.add_get("/v1/models", server.models)
    application.router.add_post("/v1/chat/completions", server.chat)
    application.router.add_post("/api/show", server.show)
    application.router.add_post("/api/chat", server.ollama_chat)
    async with test_utils.TestServer(application) as listening:
        server.url = str(listening.make_url(""))
        yield server

"""The WebSocket side: sessions, heartbeats, shards, and events that a resume delivers again."""

import asyncio
import collections
import contextlib
import json
import secrets

from aiohttp import WSMsgType, web

from . import payloads

_DISPATCH = 0
_HEARTBEAT = 1
_IDENTIFY = 2
_RESUME = 6
_RECONNECT = 7
_INVALID = 9
_HELLO = 10
_ACK = 11
_GUILDS, _GUILD_MESSAGES, _DIRECT_MESSAGES, _CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
_MEMBERS_AND_PRESENCES = 1 << 1 | 1 << 8


class Connection:
    def __init__(self, socket, transport):
        self.socket, self.transport = socket, transport
        self.session = None
        self._outbox = asyncio.Queue()

    def send(self, op, data=None):
        self.send_frame(json.dumps({"op": op, "d": data}))

    def send_frame(self, frame):
        self._outbox.put_nowait(frame)

    def close(self, code):
        self._outbox.put_nowait(code)

    async def write(self):
        with contextlib.suppress(ConnectionError):
            while isinstance(frame := await self._outbox.get(), str):
                await self.socket.send_str(frame)
            await self.socket.close(code=frame)


class Session:
    def __init__(self, intents, shard):
        self.id = secrets.token_hex(8)
        self.intents, self.shard = intents, shard
        self.sequence = 0
        self.connection = None
        self.frames = collections.deque(maxlen=5000)

    def covers(self, guild):
        number, count = self.shard
        return ((guild.id >> 22) % count if guild else 0) == number

    def dispatch(self, event, payload):
        self.sequence += 1
        frame = json.dumps({"op": _DISPATCH, "t": event, "s": self.sequence, "d": payload})
        self.frames.append((self.sequence, frame))
        if self.connection:
            self.connection.send_frame(frame)


class Gateway:
    def __init__(self, state):
        self._state = state
        self._connections = set()
        # By shard number.
        self.sessions = {}
        self.shards_needed = 1
        self.heartbeat_seconds = 41.25
        # The close codes with which the next logins are refused.
        self.refusals = []
        self.counts = collections.Counter()

    @property
    def is_connected(self):
        live = [session for session in self.sessions.values() if session.connection]
        return len(live) == self.shards_needed

    def dispatch(self, event, payload, guild=None):
        needed = _GUILDS if event.startswith(("GUILD", "CHANNEL", "THREAD")) else 0
        if event.startswith("MESSAGE"):
            needed = _GUILD_MESSAGES if guild else _DIRECT_MESSAGES
        for session in self.sessions.values():
            if session.covers(guild) and session.intents & needed == needed:
                session.dispatch(event, payload)
                if self._state.faults.duplicate(event):
                    self._state.faults.injected["duplicate"] += 1
                    session.dispatch(event, payload)

    def drop(self, code=None):
        """Close with this code, or cut the connection with none. The session can be resumed."""
        for connection in self._detach():
            connection.close(code) if code else connection.transport.abort()

    def ask_to_reconnect(self):
        for connection in self._detach():
            connection.send(_RECONNECT)

    def forget_sessions(self):
        """The bot must identify again, and what happens until then never reaches it."""
        for connection in self._detach():
            connection.send(_INVALID, False)
        self.sessions.clear()

    def send_ready(self, session):
        state = self._state
        guilds = [g for g in state.guilds.values() if state.bot in g.members and session.covers(g)]
        ready = {
            "user": payloads.user(state.bot),
            "guilds": [{"id": str(guild.id), "unavailable": True} for guild in guilds],
            "session_id": session.id,
            "resume_gateway_url": self.url,
            "shard": session.shard,
            "application": {"id": str(state.bot.id), "flags": 0},
        }
        session.dispatch("READY", ready)
        for guild in guilds:
            if guild.available:
                session.dispatch("GUILD_CREATE", payloads.guild(state, guild))

    @property
    def url(self):
        return self._state.url.replace("http", "ws") + "/gateway"

    async def connect(self, request):
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        connection = Connection(socket, request.transport)
        self._connections.add(connection)
        writer = asyncio.create_task(connection.write())
        connection.send(_HELLO, {"heartbeat_interval": self.heartbeat_seconds * 1000})
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    self._receive(connection, **json.loads(frame.data))
        finally:
            self._connections.discard(connection)
            if connection.session and connection.session.connection is connection:
                connection.session.connection = None
            connection.close(1000)
            await writer
        return socket

    def _detach(self):
        for session in self.sessions.values():
            session.connection = None
        return list(self._connections)

    def _receive(self, connection, op, d):
        if op == _HEARTBEAT:
            self.counts["heartbeat"] += 1
            connection.send(_ACK)
        elif op == _IDENTIFY:
            self._identify(connection, d)
        elif op == _RESUME:
            self._resume(connection, d)
        else:
            self._state.mistakes.append(f"gateway op {op}")
            connection.close(4001)

    def _identify(self, connection, data):
        self.counts["identify"] += 1
        session = Session(data["intents"], data.get("shard", [0, 1]))
        if code := self._refusal(data["token"], session):
            return connection.close(code)
        self.sessions[session.shard[0]] = session
        session.connection, connection.session = connection, session
        self.send_ready(session)

    def _refusal(self, token, session):
        privileged = _MEMBERS_AND_PRESENCES | (0 if self._state.content_intent else _CONTENT)
        if self.refusals:
            return self.refusals.pop(0)
        if token != self._state.token:
            return 4004
        if session.shard[1] < self.shards_needed:
            return 4011
        return 4014 if session.intents & privileged else None

    def _resume(self, connection, data):
        session = next((s for s in self.sessions.values() if s.id == data["session_id"]), None)
        if session is None:
            return connection.send(_INVALID, False)
        self.counts["resume"] += 1
        session.connection, connection.session = connection, session
        for sequence, frame in session.frames:
            if sequence > data["seq"]:
                connection.send_frame(frame)
        session.dispatch("RESUMED", {})

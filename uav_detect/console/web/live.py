"""The live state, pushed to each page over a WebSocket."""

import asyncio
import json
import math
from contextlib import suppress

from aiohttp import web

from uav_detect.console.records import Json

_MIN_INTERVAL_S = 0.18  # unless a record has changed
_MAX_CLIENT_COUNT = 100
_HEARTBEAT_S = 20.0
_MAX_MESSAGE_BYTES = 1024


class LiveBroadcaster:
    """A slow client skips states, and delays no other."""

    def __init__(self) -> None:
        self._clients: dict[web.WebSocketResponse, asyncio.Event] = {}
        self._text, self._revision, self._send_time = "", None, -math.inf

    def publish_state(self, state: Json, now: float) -> None:
        is_due = state["revision"] != self._revision or now - self._send_time > _MIN_INTERVAL_S
        if self._clients and is_due:
            self._text = json.dumps(state, separators=(",", ":"))
            self._revision, self._send_time = state["revision"], now
            for event in self._clients.values():
                event.set()

    async def serve_client(self, request: web.Request) -> web.StreamResponse:
        if len(self._clients) >= _MAX_CLIENT_COUNT:
            raise web.HTTPServiceUnavailable(text=f"{_MAX_CLIENT_COUNT} pages are already open")
        socket = web.WebSocketResponse(
            heartbeat=_HEARTBEAT_S, compress=False, max_msg_size=_MAX_MESSAGE_BYTES
        )
        await socket.prepare(request)
        self._clients[socket] = asyncio.Event()
        sender = asyncio.create_task(self._send_states(socket, self._clients[socket]))
        try:
            async for _ in socket:
                pass
        finally:
            sender.cancel()
            del self._clients[socket]
        return socket

    async def _send_states(self, socket: web.WebSocketResponse, event: asyncio.Event) -> None:
        with suppress(ConnectionError):
            while await event.wait():
                event.clear()
                await socket.send_str(self._text)

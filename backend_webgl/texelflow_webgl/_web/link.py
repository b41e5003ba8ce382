"""The server that hands a browser its page, and the one connection that the page makes to it."""

import asyncio
import contextlib
import hmac
import json
import logging
import queue
import secrets
import socket
import threading
import urllib.parse
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from http import HTTPStatus
from typing import Any, TypeVar

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from texelflow.extend import BackendError, printable
from texelflow_webgl._web.wire import shipped

_Result = TypeVar("_Result")
#: A text, and the binary messages that go before it.
Batch = tuple[str, Sequence[memoryview]]
Reply = tuple[dict[str, Any], list[bytes]]

_FILES = {
    "": ("serve.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "serve.js": ("serve.js", "text/javascript"),
    "runtime.js": ("runtime.js", "text/javascript"),
}
# A browser opens spare connections and drops them, each of which would print a traceback.
_LOG = logging.getLogger("texelflow.browser")
_LOG.addHandler(logging.NullHandler())
_LOG.propagate = False
_PING_SECONDS = 10


class _Connection(ServerConnection):
    async def ping(self, data: Any = None) -> Awaitable[float]:
        """Without data, websockets would draw from `random`, which the program may have seeded."""
        return await super().ping(secrets.token_bytes(4) if data is None else data)


class Link:
    """All talk happens on a thread of its own, so that Ctrl-C cannot cut a message in two."""

    def __init__(self, host: str, port: int) -> None:
        self._token = secrets.token_urlsafe(16)
        self._page: ServerConnection | None = None
        self._turn = asyncio.Lock()
        self._greetings: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="texelflow-browser", daemon=True
        )
        self._thread.start()
        try:
            self._server = self._run(lambda: self._listen(host, port))
        except OSError as error:
            self._stop_thread()
            raise BackendError(f"cannot listen on {host!r}, port {port}: {error}") from None
        address, port = next(iter(self._server.sockets)).getsockname()[:2]
        name = socket.gethostname() if address in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/{self._token}/"

    def greeting(self, seconds: float) -> dict[str, Any] | None:
        """What a page says of its device, or its "error", if one connects within this time."""
        try:
            return self._run(lambda: asyncio.wait_for(self._greetings.get(), seconds))
        except TimeoutError:
            return None

    def exchange(self, compose: Callable[[], Batch]) -> Reply:
        """`compose` is called on the link's thread, when all earlier exchanges are over."""
        return self._run(lambda: self._exchange(compose))

    def close(self) -> None:
        self._run(self._close)
        self._stop_thread()

    def _stop_thread(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        """The wait is on a SimpleQueue, since Ctrl-C can leave a Future's lock held."""
        done: queue.SimpleQueue[asyncio.Task[_Result]] = queue.SimpleQueue()
        self._loop.call_soon_threadsafe(
            lambda: self._loop.create_task(work()).add_done_callback(done.put)
        )
        while True:
            with contextlib.suppress(queue.Empty):  # On Windows, Ctrl-C ends no wait.
                return done.get(timeout=0.2).result()

    async def _listen(self, host: str, port: int) -> Server:
        # A ping that goes unanswered ends the connection, as when a phone has left the network.
        return await serve(
            self._serve,
            host,
            port,
            process_request=self._respond,
            create_connection=_Connection,
            compression=None,
            max_size=None,
            ping_interval=_PING_SECONDS,
            ping_timeout=30,
            close_timeout=0.5,
            server_header=None,
            logger=_LOG,
        )

    def _respond(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets a WebSocket open."""
        token, slash, name = request.path.partition("?")[0].removeprefix("/").partition("/")
        if not (hmac.compare_digest(urllib.parse.quote(token), self._token) and slash):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the whole printed address.\n")
        if name == "socket":
            own = [f"http://{host}" for host in request.headers.get_all("Host")]
            if len(own) == 1 and request.headers.get_all("Origin") == own:
                return None
            return connection.respond(
                HTTPStatus.FORBIDDEN, "Only this server's page may connect.\n"
            )
        if name not in _FILES:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such file.\n")
        file, kind = _FILES[name]
        response = connection.respond(HTTPStatus.OK, shipped(file))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = f"{kind}; charset=utf-8"
        response.headers["Cache-Control"] = "no-store"
        return response

    async def _serve(self, page: ServerConnection) -> None:
        greeting, _ = await _reply(page)
        if self._page is not None:
            await page.close(reason="Another page serves this program, or did so until it closed.")
            return
        if "error" not in greeting:
            self._page = page
        self._greetings.put_nowait(greeting)
        await (page.close() if "error" in greeting else page.wait_closed())

    async def _exchange(self, compose: Callable[[], Batch]) -> Reply:
        assert self._page is not None
        async with self._turn:
            text, data = compose()
            try:
                for message in data:
                    await self._page.send(message)
                await self._page.send(text)
                return await _reply(self._page)
            except ConnectionClosed:
                gone = "the browser's page was closed, has crashed or no longer answers"
                return {"error": f"{gone}, and its tensors are gone", "kind": "lost"}, []

    async def _close(self) -> None:
        self._server.server.close()
        if self._page is not None:
            await self._page.close()
        # A browser's spare connections would keep the server waiting.
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.sleep(0)  # Their sockets close in the next round.


async def _reply(page: ServerConnection) -> Reply:
    data = []
    while isinstance(message := await page.recv(), bytes):
        data.append(message)
    fields = json.loads(message)
    reply = {name: printable(x) if isinstance(x, str) else x for name, x in fields.items()}
    if reply.get("kind") == "other":  # A compiler's log keeps its lines.
        reply["error"] = "\n".join(map(printable, str(fields.get("error")).split("\n")))
    return reply, data

"""The planner's HTTP. It serves no file: every answer is made from an open case."""

import socket
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import uvicorn
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from hepatree.errors import HepatreeError, InputError, OutputError
from hepatree.models.settings import explain
from hepatree.viewer import answers
from hepatree.viewer.cases import Entry, received
from hepatree.viewer.changes import Change
from hepatree.viewer.guard import Guard
from hepatree.viewer.session import OutdatedError, Session, Shown

_MAX_CHANGE_BYTES = 2**14
_OPEN_CASES = 3  # Of a cohort. Each holds its scan in memory.
_WAIT_SECONDS = 0.5  # A page that waits for its case hears of the progress this often.
_CHANGE = TypeAdapter[Change](Change)


class Planner:
    def __init__(self, source: Path, entries: dict[str, Entry]) -> None:
        self._source, self._entries, self._recent = source, entries, list[Entry]()
        routes = [
            Route("/", self._page),
            Route("/state", self._state),
            Route("/revision", self._revision),
            Route("/change", self._change, methods=["POST"]),
            Route("/summary", self._summary),
            Route("/slice/{axis:int}/{index:int}", self._slice),
            Route("/export/{kind}", self._export),
        ]
        listed = [Route("/", self._cohort), Mount("/cases/{name}", routes=routes)]
        handlers = {HepatreeError: _refused, OSError: _refused}
        self.app = Guard(Starlette(routes=routes if "" in entries else listed, exception_handlers=handlers))

    def _entry(self, request: Request) -> Entry:
        if not (entry := self._entries.get(request.path_params.get("name", ""))):
            raise HTTPException(404)
        return entry

    def _session(self, request: Request) -> Session:
        if not (session := self._entry(request).session):
            raise OutdatedError
        return session

    def _shown(self, request: Request) -> Shown:
        """Pictures and files are only ever those of the revision that the page shows."""
        if (shown := self._session(request).shown).revision != request.query_params.get("revision"):
            raise OutdatedError
        return shown

    def _cohort(self, request: Request) -> Response:
        from hepatree.viewer.cohort import cohort_page

        self._entries = received(self._source) | self._entries  # A receiver goes on adding cases.
        return HTMLResponse(cohort_page(self._source, self._entries))

    def _page(self, request: Request) -> Response:
        if (entry := self._entry(request)).error and "" not in self._entries:  # Reloading tries again.
            entry.close()
        entry.open()
        return HTMLResponse(answers.page(entry.folder.resolve().name, "" not in self._entries))

    def _state(self, request: Request) -> Response:
        entry = self._entry(request)
        self._recent = [entry, *(other for other in self._recent if other is not entry)]
        for other in self._recent[_OPEN_CASES:]:
            other.close()
        if session := entry.open(_WAIT_SECONDS):
            return JSONResponse(
                answers.state(session, session.follow_folder(), request.query_params.get("scene"))
            )
        if entry.error:
            raise InputError(entry.error)
        stage, share = entry.progress()
        return JSONResponse({"stage": stage, "share": share}, 202)

    def _revision(self, request: Request) -> Response:
        return JSONResponse(self._session(request).follow_folder().revision)

    async def _change(self, request: Request) -> Response:
        if not 0 < int(request.headers.get("content-length", 0)) <= _MAX_CHANGE_BYTES:
            raise HTTPException(413)
        try:
            change = _CHANGE.validate_json(await request.body())
        except ValidationError as error:
            raise InputError(f"That is not valid: {explain(error)}.") from error

        def answer() -> Response:
            session = self._session(request)
            shown = session.change(request.query_params.get("revision", ""), change)
            return JSONResponse(answers.state(session, shown, request.query_params.get("scene")))

        return await run_in_threadpool(answer)

    def _summary(self, request: Request) -> Response:
        return HTMLResponse(answers.summary(self._shown(request)))

    def _slice(self, request: Request) -> Response:
        place = request.path_params
        return Response(answers.slice_bytes(self._shown(request), place["axis"], place["index"]))

    def _export(self, request: Request) -> Response:
        name, content = answers.export(self._shown(request), request.path_params["kind"])
        return Response(content, headers={"content-disposition": f'attachment; filename="{quote(name)}"'})


def _refused(request: Request, error: Exception) -> Response:
    return JSONResponse(
        {"error": str(error).replace("`", "")}, 409 if isinstance(error, OutdatedError) else 422
    )


def serve(app: Guard, port: int, announce: Callable[[str], None], only: Entry | None) -> None:
    """Until it is interrupted, or its `only` case cannot be opened. `announce` hears the server's address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OutputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another `port`."
        ) from error
    # Without this a small answer waits 40 ms for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # An access log would hold the token.
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_level="error", access_log=False, proxy_headers=False
    )
    server = uvicorn.Server(config)

    def stop_on_failure() -> None:
        if only and not only.open(wait_seconds=None):
            server.should_exit = True

    with listener:
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=stop_on_failure, daemon=True).start()
        server.run([listener])
    if only and only.error:
        raise InputError(only.error)

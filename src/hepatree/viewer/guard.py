"""Who may ask: only a page of this server, on this machine, that has the link's token."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # Any port, since SSH may forward another.
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


class Guard:
    """The app lies under the token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self.token = app, secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)
        """It leads to the token once. The browser is started with it, since others can read commands."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *Headers(_HEADERS).raw]
            await send(message)

        app = self._refusal(Headers(scope=scope), scope["path"].split("/")[1:2]) or self._app
        await app(scope | {"root_path": f"/{self.token}"}, receive, send_with_headers)  # type: ignore[operator]

    def _refusal(self, headers: Headers, first: list[str]) -> Response | None:
        host, given = headers.get("host", ""), "".join(first).encode(errors="replace")
        if not _HOST.fullmatch(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Only this machine's own page may ask.", 403)
        if self.ticket and secrets.compare_digest(given, self.ticket.encode()):
            self.ticket = None
            return RedirectResponse(f"/{self.token}/")
        if not secrets.compare_digest(given, self.token.encode()):
            return PlainTextResponse("Open the whole link that hepatree view printed.", 403)
        return None

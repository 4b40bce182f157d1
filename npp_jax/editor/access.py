"""The checks on every request, and the security headers of every response."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npp_jax.editor.errors import describe_error

UPLOAD_PATH = "/api/documents"
UPLOAD_LIMIT = 2**30  # Bytes.
JSON_LIMIT = 2**20

# The name defeats DNS rebinding. The port is free, since an SSH tunnel may change it.
_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # A deleted photo must not stay in the browser's cache.
}


def make_error_response(error: Exception) -> JSONResponse:
    """Return the response that reports `error`."""
    status, message = describe_error(error)
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)


class AccessMiddleware:
    """Checks Host, Origin, the token and the size of the body, and reports exceptions as JSON."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._authorization = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        limit = UPLOAD_LIMIT if scope["path"] == UPLOAD_PATH else JSON_LIMIT
        received_size, has_started = 0, False

        async def receive_limited() -> Message:
            nonlocal received_size
            message = await receive()
            received_size += len(message.get("body", b""))
            _check_size(received_size, limit)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        try:
            headers = Headers(scope=scope)
            self._check_access(scope["path"], headers)
            _check_size(int(headers.get("content-length", 0)), limit)
            await self._app(scope, receive_limited, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if has_started:
                raise
            await make_error_response(error)(scope, receive, send_with_headers)

    def _check_access(self, path: str, headers: Headers) -> None:
        host = headers.get("host", "")
        if not _HOST_PATTERN.fullmatch(host):
            raise HTTPException(403, "the editor answers only at 127.0.0.1 and localhost")
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            raise HTTPException(403, "the editor does not answer other pages")
        is_public = path in ("/", "/favicon.ico") or path.startswith("/static/")
        authorization = headers.get("authorization", "").encode()
        if not (is_public or secrets.compare_digest(authorization, self._authorization)):
            raise HTTPException(401, "open the address that the editor printed when it started")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the upload is over the limit of {limit / 2**20:g} MiB")

"""Who may call the server, and how much they may send. Runs before any body is read."""

import hmac
import re
from ipaddress import ip_address

from fastapi import HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.server.errors import problem
from lance_mmkg.server.limits import Limits, size_text

API = "/api/v1"
MIN_TOKEN_LENGTH = 8

_UPLOAD_PATH = f"{API}/videos/ingest"
_READS = ("GET", "HEAD")
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::[0-9]+)?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' data: blob:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Whether a name or address can only mean this machine. No name is looked up."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Token:
    """The secret that callers send as `Authorization: Bearer`."""

    def __init__(self, secret: str) -> None:
        if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", secret):
            raise InvalidInputError(
                f"the token must be {MIN_TOKEN_LENGTH} or more ASCII characters with no spaces"
            )
        self._secret = secret.encode()
        # <img> and <video> cannot send a header, so they use a cookie. Browsers send cookies to
        # every port of a host, so it holds a derived value that only allows reading.
        derived = hmac.new(self._secret, b"read-only cookie", "sha256").hexdigest()
        self._cookie_name, self._cookie_value = f"mmkg-{derived[:4]}", derived[4:]

    def admits(self, request: Request) -> bool:
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(sent.strip().encode(), self._secret)
        cookie = request.cookies.get(self._cookie_name, "")
        return request.method in _READS and hmac.compare_digest(
            cookie.encode(), self._cookie_value.encode()
        )

    def set_cookie(self, response: Response, secure: bool) -> None:
        response.set_cookie(
            self._cookie_name, self._cookie_value, secure=secure, httponly=True, samesite="strict"
        )


class Guard:
    """ASGI middleware that refuses foreign hosts and pages, missing tokens and large bodies."""

    def __init__(self, app: ASGIApp, token: Token | None, limits: Limits) -> None:
        self._app = app
        self._token = token
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        request = Request(scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            _refuse_other_sites(request)
            if self._token is None:
                _refuse_other_machines(request)
            elif path.startswith(API) and not self._token.admits(request):
                raise HTTPException(
                    401,
                    "send the server's token in the header Authorization: Bearer <token>",
                    {"WWW-Authenticate": "Bearer"},
                )
            limit = self._limits.upload_bytes if path == _UPLOAD_PATH else self._limits.body_bytes
            receive = _limit_body(request, receive, limit)
        except HTTPException as refusal:
            response = problem(refusal.status_code, refusal.detail, refusal.headers)
            await response(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)


def _refuse_other_sites(request: Request) -> None:
    headers = request.headers
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower():
        raise HTTPException(403, f"a page from the Origin {origin!r} may not call this server")
    # An <img> or <video> on another site sends no Origin. Following a link is harmless.
    followed_link = request.method in _READS and headers.get("sec-fetch-dest") == "document"
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link:
        raise HTTPException(403, "a page from another site may not call this server")


def _refuse_other_machines(request: Request) -> None:
    # A site that points its own name at 127.0.0.1 passes the Origin check, but not this one.
    host = request.headers.get("host", "")
    parts = _HOST.fullmatch(host)
    if not parts or not is_loopback(parts["v6"] or parts["name"]):
        raise HTTPException(403, f"the Host {host!r} is refused: use localhost, or set a token")
    if request.client and not is_loopback(request.client.host):
        raise HTTPException(403, "a server with no token answers only its own machine")


def _limit_body(request: Request, receive: Receive, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"the request's body is over the limit of {size_text(limit)}")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def counting_receive() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return counting_receive

"""The password, and the rejection of requests that another site makes through a browser."""

import hashlib
import hmac
import ipaddress
import time
from base64 import b64decode
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from aiohttp import web

from uav_detect.console.parameters import PASSWORD_VARIABLE

STATIC_DIRECTORY = Path(__file__).with_name("static")
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "private, no-cache",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_COOKIE_NAME = "uav_detect_session"
_SESSION_LIFETIME_S = 90 * 86400
_PUBLIC_PATHS = ("/login", "/static/style.css", "/static/icon.svg")
_FAILURE_WINDOW_S = 60.0
_MAX_CLIENT_FAILURE_COUNT = 10
_MAX_PEER_FAILURE_COUNT = 100  # bounds a peer that is no proxy, and forges X-Forwarded-For
_FAILURE_HISTORY_LENGTH = 1000


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class AccessControl:
    """`secret` signs the session cookies, which end when it or the password changes."""

    def __init__(self, password: str, secret: bytes) -> None:
        self._password = password.encode(errors="surrogateescape")
        self._key = hmac.digest(secret, self._password, hashlib.sha256)
        self._failures: deque[tuple[float, str | None, str]] = deque(maxlen=_FAILURE_HISTORY_LENGTH)

    @web.middleware
    async def check_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        _reject_other_sites(request)
        if not self._password:
            _reject_other_hosts(request)
        elif request.path not in _PUBLIC_PATHS and not self._is_authenticated(request):
            if request.path == "/":
                return web.FileResponse(STATIC_DIRECTORY / "login.html", status=401)
            raise web.HTTPUnauthorized(text="log in, or send the password by Basic authentication")
        return await handler(request)

    async def log_in(self, request: web.Request) -> web.Response:
        password = parse_qs((await request.read()).decode("latin-1")).get("password", [""])[0]
        if not self._check_password(request, password.encode()):
            return web.Response(status=303, headers={"Location": "./#refused"})
        response = web.Response(status=303, headers={"Location": "./"})
        response.set_cookie(
            _COOKIE_NAME,
            self._sign_expiry(str(int(time.time() + _SESSION_LIFETIME_S))),
            max_age=_SESSION_LIFETIME_S,
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("X-Forwarded-Proto") == "https",
        )
        return response

    def _is_authenticated(self, request: web.Request) -> bool:
        with suppress(ValueError):
            cookie = request.cookies.get(_COOKIE_NAME, "")
            expiry = cookie.partition(".")[0]
            is_signed = hmac.compare_digest(cookie.encode(), self._sign_expiry(expiry).encode())
            if is_signed and int(expiry) > time.time():
                return True
            scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() == "basic":
                return self._check_password(request, b64decode(credentials).partition(b":")[2])
        return False

    def _check_password(self, request: web.Request, password: bytes) -> bool:
        now, client = time.monotonic(), _get_forwarded_address(request)
        clients = [
            address
            for stamp, peer, address in self._failures
            if peer == request.remote and now - stamp < _FAILURE_WINDOW_S
        ]
        if (
            clients.count(client) >= _MAX_CLIENT_FAILURE_COUNT
            or len(clients) >= _MAX_PEER_FAILURE_COUNT
        ):
            raise web.HTTPTooManyRequests(text="too many wrong passwords; wait for a minute")
        if hmac.compare_digest(password, self._password):
            return True
        self._failures.append((now, request.remote, client))
        return False

    def _sign_expiry(self, expiry: str) -> str:
        return f"{expiry}.{hmac.digest(self._key, expiry.encode(), hashlib.sha256).hex()}"


def _get_forwarded_address(request: web.Request) -> str:
    """Return the address that a proxy on this host has appended. The client writes earlier ones."""
    if not ipaddress.ip_address(request.remote or "::").is_loopback:
        return ""
    return request.headers.getall("X-Forwarded-For", [""])[-1].rpartition(",")[2].strip()


def _reject_other_sites(request: web.Request) -> None:
    """Another site may only link to the page."""
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
    is_link = request.method == "GET" and request.path == "/"
    has_other_origin = origin is not None and origin.partition("://")[2] != request.host
    if has_other_origin or (site not in ("none", "same-origin") and not is_link):
        raise web.HTTPForbidden(
            text="requests from other sites are refused; a proxy must keep the Host header"
        )


def _reject_other_hosts(request: web.Request) -> None:
    """Without a password, a foreign name for loopback (DNS rebinding) or a proxy would be open."""
    is_proxied = any(name in request.headers for name in ("Forwarded", "X-Forwarded-For"))
    with suppress(ValueError):
        if is_loopback(urlsplit(f"//{request.host}").hostname or "") and not is_proxied:
            return
    raise web.HTTPForbidden(text=f"only localhost is served unless {PASSWORD_VARIABLE} is set")

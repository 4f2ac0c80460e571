"""Requests to the server, repeated until they are answered. Only this module has the API key."""

import asyncio
import json
import logging
import os
import random
import re
from collections.abc import Callable, Mapping
from typing import Any

import httpx2

log = logging.getLogger(__name__)

# An effect can take hours, but silence may also mean a dead connection. Asking again is harmless.
_SILENCE_SECONDS = 60.0
_CONNECT_SECONDS = 10.0

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0
_LONGEST_RETRY_AFTER_SECONDS = 60


class WakefulError(Exception):
    """The server refused a request, or the model failed for good."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.message = message
        self.status = status

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})"


class Connection:
    """A pool of connections to one server."""

    def __init__(self, url: str | None, api_key: str | None) -> None:
        base = _parse_url(url or os.environ.get("WAKEFUL_URL", ""))
        key = (api_key or os.environ.get("WAKEFUL_API_KEY", "")).strip()
        if not key:
            raise ValueError("set WAKEFUL_API_KEY to a key from `wakeful keys create --role harness --harness NAME`")
        # The HTTP library would quote a malformed header in its error.
        if not re.fullmatch(r"[ -~]+", key):
            raise ValueError("the API key has a line break or a character outside ASCII: copy it again")

        self.root = str(base).rstrip("/") + "/wakeful/v1"
        self._client = httpx2.AsyncClient(
            headers={"x-api-key": key, "content-type": "application/json"},
            # A heartbeat must never queue behind effects, which hold their connections for long.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            # A redirect would carry the key to another host, and a proxy would read it in plain HTTP.
            follow_redirects=False,
            trust_env=base.scheme == "https",
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        silence: float = _SILENCE_SECONDS,
        wanted: Callable[[], bool] = lambda: True,
    ) -> httpx2.Response:
        """Return the first final response, read whole. Raise CancelledError once it is no longer wanted."""
        timeout = httpx2.Timeout(silence, connect=min(silence, _CONNECT_SECONDS))
        pause = _FIRST_PAUSE_SECONDS
        reported = ""
        while wanted():
            retry_after = 0
            try:
                response = await self._client.request(
                    method, self.root + path, content=body, headers=headers, timeout=timeout
                )
            except httpx2.ReadTimeout:
                continue
            except httpx2.LocalProtocolError:
                raise
            except httpx2.TransportError as error:
                problem = f"{type(error).__name__}: {error}"
            else:
                if not _is_temporary(response):
                    return response
                problem = str(refusal(response))
                retry_after = _retry_after(response)

            if problem != reported:
                log.warning("%s %s failed, and will be repeated: %s", method, self.root + path, problem)
                reported = problem
            await asyncio.sleep(max(retry_after, random.uniform(pause / 2, pause)))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        raise asyncio.CancelledError


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def decode(response: httpx2.Response) -> Any:
    """Return a response's JSON, or raise its refusal."""
    if not response.is_success:
        raise refusal(response)
    return response.json()


def refusal(response: httpx2.Response) -> WakefulError:
    try:
        message = str(response.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        message = "the response is not from Wakeful's API: check the server's URL and any proxy before it"
    return WakefulError(message, response.status_code)


def _parse_url(text: str) -> httpx2.URL:
    problem = "set WAKEFUL_URL to the server's address, such as http://127.0.0.1:7420, with no password or query"
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        raise ValueError(problem) from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise ValueError(problem)
    return url


def _is_temporary(response: httpx2.Response) -> bool:
    if response.headers.get("x-should-retry") == "false":
        return False
    return response.status_code in (408, 429) or response.status_code >= 500


def _retry_after(response: httpx2.Response) -> int:
    try:
        return min(int(response.headers.get("retry-after", "0")), _LONGEST_RETRY_AFTER_SECONDS)
    except ValueError:  # a date, which only a proxy would send
        return 0

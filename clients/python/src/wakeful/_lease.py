"""The right to work on one wake, and the requests that are made under it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NoReturn
from urllib.parse import urlencode

import httpx2

from ._connection import Connection, decode, encode, refusal
from ._keys import Keys
from ._replay import Replay

log = logging.getLogger(__name__)

_WAKE_ERROR = "wakeful-wake-error"
_RELEASE_SECONDS = 5.0


class Lease:
    """One attempt at a wake. Once it has stopped, each request of the handler raises CancelledError."""

    def __init__(self, connection: Connection, claim: Mapping[str, Any]) -> None:
        self.session_path = f"/sessions/{claim['session_id']}"
        self.path = f"{self.session_path}/wakes/{claim['id']}"
        self.url = connection.root + self.path

        self.stopped = asyncio.Event()
        self.on_stop: Callable[[], object] = lambda: None
        # Set if the handler was stopped for a fault of its own. The lease is then still held, to end the turn.
        self.fault: str | None = None

        self._connection = connection
        self._headers = {"wakeful-lease": claim["lease"]}
        self._seconds: float = claim["lease_seconds"]
        self._keys = Keys()
        self._replay = Replay([], 0)

    def stop(self, fault: str | None = None) -> None:
        if self.stopped.is_set():
            return
        self.fault = fault
        self.stopped.set()
        self.on_stop()

    async def begin_replay(self, patience: float) -> None:
        """Learn what earlier attempts logged. This must come before the first effect."""
        logged = [item["key"] async for item in self.pages(self.path + "/effects", {"limit": 1000})]
        self._replay = Replay(logged, patience)

    async def pages(self, path: str, query: Mapping[str, Any]) -> AsyncIterator[dict[str, Any]]:
        query = dict(query)
        while True:
            page = decode(await self._send_for_handler("GET", f"{path}?{urlencode(query, doseq=True)}", None, {}))
            for item in page["data"]:
                yield item
            if not page.get("next_page"):
                return
            query["page"] = page["next_page"]

    async def effect(self, route: str, body: bytes, key: str | None, *, quiet: bool = False) -> httpx2.Response:
        with self._keys.take(f"{route} quiet" if quiet else route, body, key) as taken:
            if fault := await self._replay.hold(taken):
                self.stop(fault=fault)
                await _cancel_handler()
            headers = {"wakeful-effect-key": taken}
            if quiet:
                headers["wakeful-quiet"] = "true"
            with self._replay.asking(taken):
                return await self._send_for_handler("POST", self.path + route, body, headers)

    async def keep_alive(self) -> None:
        """Send heartbeats until the server refuses one."""
        interval = self._seconds / 3
        while True:
            await asyncio.sleep(interval)
            response = await self._connection.send(
                "POST", self.path + "/heartbeat", b"{}", headers=self._headers, silence=max(interval, 2)
            )
            if not response.is_success:
                self._drop(response)
                return

    async def end(self, ending: Mapping[str, Any]) -> None:
        """End the turn with a memo or an error, unless the wake is no longer this lease's."""
        body = encode(ending)
        with self._keys.take("/end", body, None) as key:
            headers = {**self._headers, "wakeful-effect-key": key}
            response = await self._connection.send("POST", self.path + "/end", body, headers=headers)
        if _WAKE_ERROR in response.headers:
            self._drop(response)
        elif not response.is_success:
            raise refusal(response)

    async def release(self) -> None:
        """Let another process claim the wake at once. If this fails, the lease runs out by itself."""
        request = self._connection.send("POST", self.path + "/release", b"{}", headers=self._headers)
        try:
            await asyncio.wait_for(request, _RELEASE_SECONDS)
        except asyncio.TimeoutError:
            log.warning("could not release %s: another process gets it within %g s", self.path, self._seconds)

    async def _send_for_handler(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> httpx2.Response:
        if self._is_running():
            response = await self._connection.send(
                method, path, body, headers={**self._headers, **headers}, wanted=self._is_running
            )
            reason = response.headers.get(_WAKE_ERROR)
            if reason is None:
                return response
            if reason == "key_reused":
                self.stop(fault=f"the key {headers['wakeful-effect-key']!r}: {refusal(response).message}")
            else:
                self._drop(response)
        await _cancel_handler()

    def _is_running(self) -> bool:
        return not self.stopped.is_set()

    def _drop(self, response: httpx2.Response) -> None:
        if self._is_running():
            is_routine = response.headers.get(_WAKE_ERROR) in ("wake_paused", "wake_over")
            report = log.info if is_routine else log.warning
            report("dropped %s: %s", self.path, refusal(response))
        self.stop()


async def _cancel_handler() -> NoReturn:
    # Frameworks catch an Exception and show it to the model, so this is none. The pause keeps
    # a loop that catches even this from starving the other wakes.
    await asyncio.sleep(0.01)
    raise asyncio.CancelledError

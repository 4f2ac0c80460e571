"""Keeps a replay that goes another way from doing anything new."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_LOOK_SECONDS = 0.1


class Replay:
    """The effects that earlier attempts at a wake logged, and which of them this attempt has asked for.

    A request that differs from the earlier attempt's has another default key, so the server would
    take it for a new effect. New effects therefore wait until each logged one has been asked for
    again. That does not block a deterministic handler, whatever the order of its concurrent
    branches: a logged effect can only depend on the results of other logged effects.
    """

    def __init__(self, logged: Sequence[str], patience: float) -> None:
        self._logged = frozenset(logged)
        self._missing = dict.fromkeys(logged)  # in the log's order
        self._caught_up = asyncio.Event()
        self._patience = patience

        self._under_way = 0  # requests, whose results may lead to the missing effects
        # This outlives a request, so that a handler which times out and retries cannot stall for ever.
        self._stalled_since: float | None = None

    async def hold(self, key: str) -> str | None:
        """Wait until an effect may be sent. If the replay stalls instead, return an error for the turn."""
        while self._missing and key not in self._logged:
            if self._under_way:
                self._stalled_since = None
            elif self._stalled_since is None:
                self._stalled_since = time.monotonic()
            elif time.monotonic() - self._stalled_since >= self._patience:
                return self._describe_stall(key)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._caught_up.wait(), _LOOK_SECONDS)
        return None

    @contextmanager
    def asking(self, key: str) -> Iterator[None]:
        """Note a request for as long as it lasts."""
        if key in self._missing:
            del self._missing[key]
            self._stalled_since = None
            if not self._missing:
                self._caught_up.set()
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    def _describe_stall(self, key: str) -> str:
        return (
            f"the handler is not deterministic: on a replay it asked for the new effect {key!r}, and for "
            f"{self._patience:g} s did not ask for {len(self._missing)} of the logged ones, starting with "
            f"{next(iter(self._missing))!r}. Nothing ran twice. Keep the time and random values out of its "
            "requests, or raise replay_seconds if it was only slow"
        )

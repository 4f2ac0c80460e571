"""Claims wakes, and runs a handler for each."""

import asyncio
import logging
import re
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from ._connection import Connection, WakefulError, decode, encode
from ._lease import Lease
from ._wake import Wake

log = logging.getLogger(__name__)

Handler = Callable[[Wake], Awaitable[object]]
"""Does a wake's work. What it returns is the wake's memo: any JSON value, or None for no memo."""

_CLAIM_WAIT_SECONDS = 30
_CANCEL_AGAIN_SECONDS = 2.0
_MAX_ERROR_CHARACTERS = 1000


def serve(
    name: str,
    handler: Handler,
    *,
    url: str | None = None,
    api_key: str | None = None,
    concurrency: int = 8,
    lease_seconds: int = 15,
    replay_seconds: float = 30,
) -> None:
    """Serve the agents whose `wakeful.harness` is "remote/NAME", until SIGTERM or SIGINT.

    The URL and the key default to WAKEFUL_URL and WAKEFUL_API_KEY. At most `concurrency` wakes run
    at once. If this process dies, its wakes go to another within `lease_seconds`. A replay that
    asks only for new effects for `replay_seconds`, and not for the logged ones, ends with an error.

    A wrong setting or a refused key exits the program with a message.
    """

    async def until_signalled() -> None:
        serving = asyncio.create_task(
            serve_async(
                name,
                handler,
                url=url,
                api_key=api_key,
                concurrency=concurrency,
                lease_seconds=lease_seconds,
                replay_seconds=replay_seconds,
            )
        )
        _cancel_on_signal(serving)
        with suppress(asyncio.CancelledError):
            await serving

    try:
        asyncio.run(until_signalled())
    except (ValueError, WakefulError) as error:
        raise SystemExit(f"wakeful: {error}") from None


async def serve_async(
    name: str,
    handler: Handler,
    *,
    url: str | None = None,
    api_key: str | None = None,
    concurrency: int = 8,
    lease_seconds: int = 15,
    replay_seconds: float = 30,
) -> None:
    """Do what `serve` does in a running event loop, until cancelled. Its wakes are then released.

    A wrong setting raises ValueError, and a refused claim raises WakefulError.
    """
    if not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
        raise ValueError(f'the name {name!r} must be 1 to 64 of a-z, 0-9, - and _, without "remote/"')
    if concurrency < 1:
        raise ValueError("concurrency must be at least 1")
    if not replay_seconds > 0:
        raise ValueError("replay_seconds must be more than 0")

    request = encode({"wait_seconds": _CLAIM_WAIT_SECONDS, "lease_seconds": lease_seconds})
    running: set[asyncio.Task[None]] = set()
    async with aclosing(Connection(url, api_key)) as connection:
        log.info("serving remote/%s at %s", name, connection.root)
        try:
            while True:
                while len(running) >= concurrency:
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                response = await connection.send("POST", f"/harnesses/{name}/claim", request)
                if response.status_code == 204:
                    continue
                task = asyncio.create_task(_run(connection, decode(response), handler, replay_seconds))
                running.add(task)
                task.add_done_callback(running.discard)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)


def _cancel_on_signal(task: asyncio.Task[None]) -> None:
    loop = asyncio.get_running_loop()
    signals = (signal.SIGTERM, signal.SIGINT)

    def cancel() -> None:
        task.cancel()
        # A second signal ends the process at once.
        for number in signals:
            loop.remove_signal_handler(number)

    # An event loop gets no signals on Windows, or outside the main thread.
    with suppress(NotImplementedError, RuntimeError):
        for number in signals:
            loop.add_signal_handler(number, cancel)


async def _run(connection: Connection, claim: Mapping[str, Any], handler: Handler, replay_seconds: float) -> None:
    lease = Lease(connection, claim)
    wake = Wake(lease, claim)
    log.info("claimed %s, attempt %d", lease.path, wake.attempt)

    async def handle() -> object:
        if wake.attempt > 1:
            await lease.begin_replay(replay_seconds)
        return await handler(wake)

    work = asyncio.create_task(handle())
    lease.on_stop = work.cancel
    heartbeats = asyncio.create_task(lease.keep_alive())
    stopped = asyncio.create_task(lease.stopped.wait())
    try:
        await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
        # What a stopped handler returns or raises is no result: it may have swallowed the cancellation.
        if lease.fault is not None:
            log.error("the handler of %s was stopped: %s", lease.path, lease.fault)
            await _fail(lease, lease.fault)
        elif not lease.stopped.is_set():
            await _finish(lease, work)
    except asyncio.CancelledError:
        lease.stop()
        await lease.release()
        raise
    finally:
        lease.stop()
        heartbeats.cancel()
        await _await_exit(work, lease)


async def _finish(lease: Lease, work: asyncio.Task[object]) -> None:
    """End the turn with what the handler returned or raised."""
    try:
        memo = work.result()
    except (Exception, asyncio.CancelledError) as error:
        log.exception("the handler of %s failed", lease.path)
        await _fail(lease, f"{type(error).__name__}: {error}")
        return

    try:
        await lease.end({} if memo is None else {"memo": memo})
    except (TypeError, ValueError, RecursionError, WakefulError) as error:
        log.error("could not end %s: %s", lease.path, error)
        await _fail(lease, f"what the handler returned cannot be kept as a memo: {error}")


async def _fail(lease: Lease, message: str) -> None:
    try:
        await lease.end({"error": message[:_MAX_ERROR_CHARACTERS]})
    except WakefulError as error:
        log.error("could not end %s: %s", lease.path, error)


async def _await_exit(work: asyncio.Task[object], lease: Lease) -> None:
    """Wait for a cancelled handler, and cancel it again for as long as it goes on."""
    while not work.done():
        await asyncio.wait([work], timeout=_CANCEL_AGAIN_SECONDS)
        if work.cancel():
            log.warning("the handler of %s goes on after its cancellation", lease.path)
    if not work.cancelled():
        work.exception()  # or asyncio would report it as never retrieved

"""A harness that tries the edges of the Python package. A message names the function that handles it."""

import asyncio
import importlib
import sys
import time
from contextlib import suppress

import wakeful

# The test opens the gate by creating the file.
GATED = "echo gated >> runs; until [ -e go ]; do sleep 0.02; done"


async def replay(wake: wakeful.Wake) -> object:
    """Make concurrent calls, in another order on the second attempt, and retry one after a timeout."""
    words = ["same", "same", "other"]
    if wake.attempt > 1:
        words.reverse()
    results = await asyncio.gather(*(wake.call("bash", {"command": f"echo {word} >> runs"}) for word in words))

    try:
        await asyncio.wait_for(wake.call("bash", {"command": GATED}), 0.2)
    except asyncio.TimeoutError:
        print("timed out", flush=True)
        await wake.call("bash", {"command": GATED})

    if wake.attempt == 1:
        print("waiting for a signal", flush=True)
        await asyncio.Event().wait()
    await wake.say(f"{len({result.id for result in results})} results")
    return "kept"


async def dated(wake: wakeful.Wake) -> None:
    """Put the time in a prompt, so that a replay asks the model something else."""
    reply = await wake.ask([{"role": "user", "content": f"$ {GATED}"}], system=f"It is {time.time()}.")
    call = reply["content"][-1]
    await wake.call(call["name"], call["input"], key=call["id"])


async def overtaking(wake: wakeful.Wake) -> None:
    """On a replay, let a branch with a new effect get ahead of the branch with the logged one."""
    if wake.attempt == 1:
        await wake.call("bash", {"command": GATED})
    else:
        await asyncio.gather(wake.say("new"), wake.call("bash", {"command": GATED}))


async def recall(wake: wakeful.Wake) -> None:
    texts = [event["content"][0]["text"] async for event in wake.events("user.message")]
    await wake.say(f"{await wake.memos()} {texts}")


async def sdk(wake: wakeful.Wake) -> None:
    """Stream a quiet reply through Anthropic's SDK, and then aim the SDK past the model."""
    # The import is slow enough to hold up heartbeats.
    anthropic = await asyncio.to_thread(importlib.import_module, "anthropic")
    client = anthropic.AsyncAnthropic(base_url=wake.anthropic_base_url, http_client=wake.http_client, api_key="unused")
    request = {"model": wake.model, "max_tokens": 100, "messages": [{"role": "user", "content": "an echo"}]}
    async with client.messages.stream(**request, extra_headers={"Wakeful-Quiet": "true"}) as stream:
        await wake.say("heard " + await stream.get_final_text())
    await client.with_options(base_url=wake.anthropic_base_url + "/../calls").messages.create(**request)


async def stubborn(wake: wakeful.Wake) -> None:
    """Swallow the cancellation, and try to go on."""
    await wake.say("listening")
    with suppress(BaseException):
        await asyncio.Event().wait()
    with suppress(BaseException):
        await wake.say("still here")
    try:
        await asyncio.Event().wait()
    finally:
        print("cancelled again", flush=True)


async def reuse(wake: wakeful.Wake) -> None:
    await wake.say("one thing", key="mine")
    with suppress(BaseException):
        await wake.say("another", key="mine")


async def unencodable(wake: wakeful.Wake) -> object:
    return {"a set"}


async def oversized(wake: wakeful.Wake) -> object:
    return "x" * (9 << 20)


crowded: set[str] = set()


async def crowd(wake: wakeful.Wake) -> None:
    """Say how many wakes are running, and wait for a gate."""
    crowded.add(wake.session_id)
    try:
        await wake.say(f"{len(crowded)} running")
        await wake.call("bash", {"command": GATED})
    finally:
        crowded.discard(wake.session_id)


async def handle(wake: wakeful.Wake) -> object:
    # The input of a wake that failed comes again, before the new message.
    return await globals()[wake.input[-1]["text"]](wake)


if __name__ == "__main__":
    wakeful.serve("edges", handle, concurrency=int(sys.argv[2]), lease_seconds=int(sys.argv[1]), replay_seconds=2)

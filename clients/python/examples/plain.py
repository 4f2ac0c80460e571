"""A durable agent loop with no framework. It serves the agents whose harness is remote/plain."""

from typing import Any

import wakeful


async def handle(wake: wakeful.Wake) -> list[dict[str, Any]]:
    history = [message for memo in await wake.memos() for message in memo]
    turn: list[dict[str, Any]] = [{"role": "user", "content": wake.input}]
    while True:
        reply = await wake.ask(history + turn, key=f"step-{len(turn)}")
        if reply["stop_reason"] not in ("end_turn", "tool_use"):
            raise RuntimeError(f"the model stopped with {reply['stop_reason']}")
        turn.append({"role": "assistant", "content": reply["content"]})

        results = []
        for block in reply["content"]:
            if block["type"] == "tool_use":
                result = await wake.call(block["name"], block["input"], key=block["id"])
                results.append(result.block(block["id"]))
        if not results:
            return turn  # the memo, which later wakes read
        turn.append({"role": "user", "content": results})


if __name__ == "__main__":
    wakeful.serve("plain", handle)

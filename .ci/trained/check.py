"""Checks sessions' events for what must hold however weak the model is: check.py tasks|compaction FILE..."""

import json
import sys
from pathlib import Path
from typing import Any

Event = dict[str, Any]


def of_type(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["type"] == kind]


def require(condition: object, problem: str) -> None:
    if not condition:
        sys.exit(f"FAIL: {problem}")


def check_errors(events: list[Event]) -> None:
    # A turn that stops because the model loops or writes nonsense has an error that begins so.
    for event in of_type(events, "session.error"):
        message = event["error"]["message"]
        require(message.startswith(("The model made the same", "The model's last")), message)


def check_tasks(events: list[Event]) -> None:
    results = of_type(events, "agent.tool_result")
    require(any(not result["is_error"] for result in results), "no call succeeded")
    require(len(results) == len(of_type(events, "agent.tool_use")), "a call has no result")
    require(of_type(events, "agent.message"), "no words came back")

    # All jobs begin alike and each step extends the last, so little of a request is new.
    usages = [event["model_usage"] for event in of_type(events, "span.model_request_end")]
    cached = sum(usage["cache_read_input_tokens"] for usage in usages)
    new = sum(usage["input_tokens"] for usage in usages)
    require(cached > 2 * new > 0, f"{cached} tokens were read from the cache, and {new} were not")


def check_compaction(events: list[Event]) -> None:
    compactions = of_type(events, "agent.thread_context_compacted")
    require(compactions, "the context was never compacted")
    after = events[events.index(compactions[-1]) :]
    require(of_type(after, "agent.message"), "no answer followed the compaction")


def main(subject: str, *files: str) -> None:
    events = [json.loads(line) for file in files for line in Path(file).read_bytes().splitlines()]
    check_errors(events)
    {"tasks": check_tasks, "compaction": check_compaction}[subject](events)


if __name__ == "__main__":
    main(*sys.argv[1:])

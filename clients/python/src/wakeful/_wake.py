"""What a handler is given."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import httpx2

from ._connection import decode, encode
from ._lease import Lease
from ._transport import ModelTransport


class Tool(TypedDict):
    """A tool, as the Messages API takes it."""

    name: str
    description: str
    input_schema: dict[str, Any]


@dataclass(frozen=True)
class CallResult:
    """What a tool returned. A failed, denied or unknown call has `is_error` set."""

    id: str
    content: list[dict[str, Any]]
    is_error: bool

    @property
    def text(self) -> str:
        """The content as text, with a note in place of each image or document."""
        return _text(self.content)

    def block(self, tool_use_id: str) -> dict[str, Any]:
        """Return the Messages API block that answers a model's call."""
        return {"type": "tool_result", "tool_use_id": tool_use_id, "content": self.content, "is_error": self.is_error}


class Wake:
    """One run of the loop for a session. Only `attempt` and `agent` can differ on a replay.

    Each effect takes a `key`, which must be unique within the wake. The default comes from the
    request's content and the number of equal requests before it.
    """

    def __init__(self, lease: Lease, claim: Mapping[str, Any]) -> None:
        self._lease = lease

        self.id: str = claim["id"]
        self.session_id: str = claim["session_id"]
        self.attempt: int = claim["attempt"]
        self.agent: dict[str, Any] = claim["agent"]
        self.model: str = claim["model"]
        self.system: str = claim["system"]
        self.tools: list[Tool] = claim["tools"]
        self.input: list[dict[str, Any]] = claim["input"]
        """All that has come since the last wake that finished, as Messages API content blocks."""

        self.http_client = httpx2.AsyncClient(transport=ModelTransport(lease))
        """For an async OpenAI or Anthropic client, with a base URL below and any text as its API key."""
        self.anthropic_base_url = lease.url + "/model"
        self.openai_base_url = lease.url + "/model/v1"

    @property
    def text(self) -> str:
        """The input as text, with a note in place of each image or document."""
        return _text(self.input)

    async def memos(self) -> list[Any]:
        """Return what the handler returned in the session's earlier wakes, oldest first."""
        return [item["memo"] async for item in self._lease.pages(self._lease.path + "/memos", {})]

    def events(self, *types: str) -> AsyncIterator[dict[str, Any]]:
        """Yield the session's events of these types, or all, oldest first.

        A replay also sees the events of the earlier attempts, so build no request from the newest.
        """
        return self._lease.pages(self._lease.session_path + "/events", {"types[]": types})

    async def ask(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        system: str | None = None,
        tools: Sequence[Tool] | None = None,
        quiet: bool = False,
        key: str | None = None,
    ) -> dict[str, Any]:
        """Return the model's reply as a Messages API message.

        The system prompt and the tools are the wake's unless given. The reply's text becomes
        an event of the session, unless `quiet` is set.
        """
        request = {
            "model": self.model,
            "system": self.system if system is None else system,
            "tools": list(self.tools if tools is None else tools),
            "messages": list(messages),
        }
        response = await self._lease.effect("/model/v1/messages", encode(request), key, quiet=quiet)
        reply: dict[str, Any] = decode(response)
        return reply

    async def call(self, name: str, input: Mapping[str, Any], *, key: str | None = None) -> CallResult:
        """Run one of the wake's tools, under the agent's policy. The best key is the id of the model's call."""
        result = decode(await self._lease.effect("/calls", encode({"name": name, "input": dict(input)}), key))
        return CallResult(id=result["id"], content=result["content"], is_error=result["is_error"])

    async def say(self, text: str, *, key: str | None = None) -> None:
        """Add an agent.message to the session."""
        event = {"type": "agent.message", "content": [{"type": "text", "text": text}]}
        decode(await self._lease.effect("/events", encode({"events": [event]}), key))


def _text(blocks: Iterable[Mapping[str, Any]]) -> str:
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']} left out]" for block in blocks)

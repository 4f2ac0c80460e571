"""An OpenAI Agents SDK agent as a durable harness. It serves the agents whose harness is remote/openai-agents."""

import json
from typing import Any

from agents import Agent, FunctionTool, OpenAIResponsesModel, Runner, TResponseInputItem, set_tracing_disabled
from agents.tool_context import ToolContext
from openai import AsyncOpenAI

import wakeful


def sandbox_tool(wake: wakeful.Wake, tool: wakeful.Tool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        result = await wake.call(tool["name"], json.loads(arguments), key=context.tool_call_id)
        return f"Error: {result.text}" if result.is_error else result.text

    return FunctionTool(tool["name"], tool["description"], tool["input_schema"], invoke, strict_json_schema=False)


async def handle(wake: wakeful.Wake) -> list[TResponseInputItem]:
    # This speaks OpenAI's API to Wakeful, which passes each request to the session's model of any provider.
    client = AsyncOpenAI(base_url=wake.openai_base_url, http_client=wake.http_client, api_key="unused")
    agent = Agent(
        name=wake.agent["name"],
        instructions=wake.system,
        model=OpenAIResponsesModel(wake.model, client),
        tools=[sandbox_tool(wake, tool) for tool in wake.tools],
    )
    history = [item for memo in await wake.memos() for item in memo]
    result = await Runner.run(agent, [*history, {"role": "user", "content": wake.text}], max_turns=200)
    return result.to_input_list()[len(history) :]  # the memo, which later wakes read


if __name__ == "__main__":
    set_tracing_disabled(True)  # or the SDK would send each conversation to OpenAI
    wakeful.serve("openai-agents", handle)

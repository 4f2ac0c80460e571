"""A LangGraph agent as a durable harness. It serves the agents whose harness is remote/langgraph.

The graph needs no checkpointer: after a crash it runs again, and gets the logged results.
"""

from typing import Any

from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic import SecretStr

import wakeful


async def handle(wake: wakeful.Wake) -> list[dict[str, Any]]:
    # This speaks OpenAI's API to Wakeful, which passes each request to the session's model of any provider.
    model = ChatOpenAI(
        model=wake.model,
        base_url=wake.openai_base_url,
        http_async_client=wake.http_client,
        api_key=SecretStr("unused"),
        use_responses_api=False,
    ).bind_tools([dict(tool) for tool in wake.tools])
    history = [message for memo in await wake.memos() for message in messages_from_dict(memo)]

    async def think(state: MessagesState) -> MessagesState:
        reply = await model.ainvoke([SystemMessage(wake.system), *history, *state["messages"]])
        reason = reply.response_metadata["finish_reason"]
        if reason not in ("stop", "tool_calls"):
            raise RuntimeError(f"the model stopped with {reason}")
        return {"messages": [reply]}

    async def run(call: ToolCall) -> ToolMessage:
        result = await wake.call(call["name"], call["args"], key=call["id"])
        return ToolMessage(result.text, tool_call_id=call["id"], status="error" if result.is_error else "success")

    async def act(state: MessagesState) -> MessagesState:
        reply = state["messages"][-1]
        assert isinstance(reply, AIMessage)
        return {"messages": [await run(call) for call in reply.tool_calls]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", think)
    graph.add_node("tools", act)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")

    turn = await graph.compile().ainvoke(MessagesState(messages=[HumanMessage([*wake.input])]))
    return messages_to_dict(turn["messages"])  # the memo, which later wakes read


if __name__ == "__main__":
    wakeful.serve("langgraph", handle)

"""A LangChain agent with the MCP adapters. It keeps one session, or opens one for each call."""

import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from itertools import takewhile

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from script import TIMEOUT, Script, serve


class Model(BaseChatModel):
    script: Script

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs) -> ChatResult:
        results = takewhile(lambda message: message.type == "tool", reversed(messages))
        calls = self.script.next_calls([str(result.text) for result in results][::-1])
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


async def by_the_guide(model, client, checkpointer):
    # The guide begins.
    async def send_call_id(request, handler):
        meta = {"writegate/request_id": request.runtime.tool_call_id}
        async with client.session(request.server_name) as session:
            return await session.call_tool(request.name, request.args, meta=meta)

    client.tool_interceptors.append(send_call_id)
    allowed = {"refund", "writegate_allow"}
    agent = create_agent(
        model,
        [tool for tool in await client.get_tools() if tool.name in allowed],
        middleware=[HumanInTheLoopMiddleware(interrupt_on={"writegate_allow": True})],
        checkpointer=checkpointer,
    )
    # The guide ends.
    return agent


async def run(script: Script) -> None:
    target = script.target
    connection = (
        {"transport": "streamable_http", "url": target}
        if isinstance(target, str)
        else {"transport": "stdio", "command": target[0], "args": target[1:]}
    )
    timeout = {"read_timeout_seconds": timedelta(seconds=TIMEOUT)}
    client = MultiServerMCPClient({"shop": {**connection, "session_kwargs": timeout}})
    model = Model(script=script)
    async with AsyncExitStack() as stack:
        if script.recipe:
            agent = await by_the_guide(model, client, InMemorySaver())
        else:
            tools = await (
                load_mcp_tools(await stack.enter_async_context(client.session("shop")))
                if sys.argv[1] == "persistent"
                else client.get_tools()
            )
            retry = ToolRetryMiddleware(max_retries=1, initial_delay=0)
            agent = create_agent(model, tools, middleware=[retry] if script.retries else [])
        config = {"configurable": {"thread_id": "1"}}
        state = await agent.ainvoke({"messages": ["Go."]}, config)
        while "__interrupt__" in state:
            script.approvals += [each["name"] for each in state["__interrupt__"][0].value["action_requests"]]
            state = await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), config)


serve(run)

"""A Pydantic AI agent. Unless the test asks for retries, it keeps the usual limit on failed calls."""

import httpx
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from script import TIMEOUT, Script, serve


def model_for(script: Script) -> FunctionModel:
    def respond(messages, _info) -> ModelResponse:
        results = [part for part in messages[-1].parts if hasattr(part, "tool_call_id")]
        calls = script.next_calls([str(result.content) for result in results])
        parts = [ToolCallPart(call["name"], call["args"], call["id"]) for call in calls]
        return ModelResponse(parts or [TextPart("Done.")])

    return FunctionModel(respond)


def by_the_guide(model, url):
    # The guide begins.
    async def send_call_id(ctx, call_tool, name, args):
        return await call_tool(name, args, metadata={"writegate/request_id": ctx.tool_call_id})

    toolset = (
        MCPToolset(url, process_tool_call=send_call_id, max_retries=5)
        .filtered(lambda ctx, tool: tool.name in {"refund", "writegate_allow"})
        .approval_required(lambda ctx, tool, args: tool.name == "writegate_allow")
    )
    agent = Agent(model, toolsets=[toolset], output_type=[str, DeferredToolRequests])
    # The guide ends.
    return agent


async def run(script: Script) -> None:
    target, model = script.target, model_for(script)
    if script.recipe:
        agent = by_the_guide(model, target)
    else:
        options = {"read_timeout": TIMEOUT, "init_timeout": 120, "max_retries": 5 if script.retries else None}
        toolset = (
            # Without this client, read_timeout also ends the run if a response is slow to begin.
            MCPToolset(target, http_client=httpx.AsyncClient(timeout=300), **options)
            if isinstance(target, str)
            else MCPToolset(StdioTransport(target[0], target[1:], keep_alive=False), **options)
        )
        agent = Agent(model, toolsets=[toolset])
    result = await agent.run("Go.")
    while isinstance(result.output, DeferredToolRequests):
        script.approvals += [call.tool_name for call in result.output.approvals]
        approved = DeferredToolResults(
            approvals={call.tool_call_id: True for call in result.output.approvals}
        )
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=approved)


serve(run)

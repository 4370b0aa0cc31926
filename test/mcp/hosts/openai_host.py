"""An agent on the OpenAI Agents SDK."""

from functools import partial
from itertools import takewhile

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp, create_static_tool_filter
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from script import TIMEOUT, Script, serve

set_tracing_disabled(True)


def model_for(script: Script) -> ScriptedModel:
    def text_of(output) -> str:
        return output if isinstance(output, str) else "\n".join(block["text"] for block in output)

    def respond(request):
        results = takewhile(lambda item: "output" in item, reversed(request.input))
        calls = script.next_calls([text_of(result["output"]) for result in results][::-1])
        items = [function_call(call["name"], call["args"], call_id=call["id"]) for call in calls]
        return items or [assistant_message("Done.")]

    return ScriptedModel([ModelStep.respond(respond) for _ in range(len(script.turns) + 1)])


def by_the_guide(url):
    # The guide begins.
    server = MCPServerStreamableHttp(
        {"url": url},
        tool_meta_resolver=lambda call: {"writegate/request_id": call.run_context.tool_call_id},
        tool_filter=create_static_tool_filter(allowed_tool_names=["refund", "writegate_allow"]),
        require_approval={"always": {"tool_names": ["writegate_allow"]}},
    )
    # The guide ends.
    return server


async def run(script: Script) -> None:
    target = script.target
    connect = (
        partial(MCPServerStreamableHttp, {"url": target})
        if isinstance(target, str)
        else partial(MCPServerStdio, {"command": target[0], "args": target[1:]})
    )
    retries = {"max_retry_attempts": 1, "retry_backoff_seconds_base": 0} if script.retries else {}
    server = (
        by_the_guide(target) if script.recipe else connect(client_session_timeout_seconds=TIMEOUT, **retries)
    )
    async with server:
        agent = Agent(name="clerk", model=model_for(script), mcp_servers=[server])
        result = await Runner.run(agent, "Go.", max_turns=100)
        while result.interruptions:
            state = result.to_state()
            for call in result.interruptions:
                script.approvals.append(call.name)
                state.approve(call)
            result = await Runner.run(agent, state)


serve(run)

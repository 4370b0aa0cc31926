"""In each framework, a scripted model calls the guide's tool twice. Prints each schema and both results."""

import json

import agents
import pydantic_ai
from agent_tools import for_langchain, for_openai_agents, for_pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from openai.types.responses import ResponseFunctionToolCall
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def calls(order):
    return [{"order": order, "cents": 500, "reason": reason} for reason in ("late", "delayed")]


def in_langchain():
    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    turns = [AIMessage("", tool_calls=[{"name": "refund", "args": a, "id": a["reason"]}]) for a in calls(1)]
    agent = create_agent(Model(messages=iter([*turns, "done"])), [for_langchain])
    results = [
        message.content for message in agent.invoke({"messages": "go"})["messages"] if message.type == "tool"
    ]
    return [for_langchain.description, list(for_langchain.args), *results]


def in_openai_agents():
    turns = [
        [
            ResponseFunctionToolCall(
                type="function_call", name="refund", call_id=a["reason"], arguments=json.dumps(a)
            )
        ]
        for a in calls(2)
    ]

    class Model(agents.Model):
        async def get_response(self, *_, **__):
            return agents.ModelResponse(turns.pop(0) if turns else [], agents.Usage(), None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    agents.set_tracing_disabled(True)
    run = agents.Runner.run_sync(agents.Agent("clerk", model=Model(), tools=[for_openai_agents]), "go")
    results = [str(item.output) for item in run.new_items if item.type == "tool_call_output_item"]
    return [for_openai_agents.description, list(for_openai_agents.params_json_schema["properties"]), *results]


def in_pydantic_ai():
    turns = iter([*(ToolCallPart("refund", arguments) for arguments in calls(3)), TextPart("done")])
    agent = pydantic_ai.Agent(FunctionModel(lambda *_: ModelResponse([next(turns)])), tools=[for_pydantic_ai])
    parts = [part for message in agent.run_sync("go").all_messages() for part in message.parts]
    results = [str(part.content) for part in parts if part.part_kind == "tool-return"]
    schema = for_pydantic_ai.tool_def
    return [schema.description, list(schema.parameters_json_schema["properties"]), *results]


print(json.dumps([in_langchain(), in_openai_agents(), in_pydantic_ai()]))

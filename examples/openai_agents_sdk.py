"""An agent of the OpenAI Agents SDK that works in a sandbox.

pip install openai-agents
OPENAI_API_KEY=... python examples/openai_agents_sdk.py MODEL "Find the 1000th prime"

OPENAI_BASE_URL names another endpoint. The key stays in this process.
"""

import asyncio
import sys

from agents import Agent, FunctionTool, OpenAIChatCompletionsModel, RunConfig, Runner
from openai import AsyncOpenAI

from sandlot import AsyncSandbox


def function_tools(sandbox: AsyncSandbox) -> list[FunctionTool]:
    tools = sandbox.tools("openai")

    async def invoke(context, arguments: str) -> str:
        return str(await tools.call(context.tool_name, arguments))

    return [
        FunctionTool(
            name=function["name"],
            description=function["description"],
            params_json_schema=function["parameters"],
            on_invoke_tool=invoke,
            strict_json_schema=False,  # which would make every argument required
        )
        for function in (definition["function"] for definition in tools.definitions)
    ]


async def main(model: str, task: str) -> None:
    async with await AsyncSandbox.create() as sandbox:
        agent = Agent(
            name="Programmer",
            instructions="Work in the sandbox, and check your answer by running code.",
            model=OpenAIChatCompletionsModel(model, AsyncOpenAI()),
            tools=function_tools(sandbox),
        )
        untraced = RunConfig(tracing_disabled=True)  # or each step would be sent to OpenAI
        result = await Runner.run(agent, task, max_turns=30, run_config=untraced)
        print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

import asyncio
from selfmod import AgentProcess, ProcessConfig

async def main():  # It starts with no tools and writes those that it needs. An empty line ends it.
    async with AgentProcess("bootstrap", ProcessConfig(execution_mode="open")) as agent:
        while task := input("> "):
            run = await agent.ask(task, conversation="main")
            print(run.answer or run.error)

asyncio.run(main())

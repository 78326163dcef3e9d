"""The `chat` command."""

import typer

from selfmod.cli.find_agent import options_of, process_for, run_and_stop
from selfmod.cli.options import Agent, Conversation, GrantFs, GrantHost, ModelSpec, User
from selfmod.core.names import DEFAULT_USER

app = typer.Typer()


@app.command()
def chat(
    agent: Agent = None,
    model: ModelSpec = None,
    user: User = DEFAULT_USER,
    conversation: Conversation = None,
    grant_fs: GrantFs = None,
    grant_host: GrantHost = None,
) -> None:
    """Talk to the agent."""
    from selfmod.cli.chat.loop import Chat

    process = process_for(agent, options_of(model, grant_fs, grant_host), works=True)
    run_and_stop(process, Chat(process, user, conversation).talk)

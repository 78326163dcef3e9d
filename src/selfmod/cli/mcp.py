"""The command that makes an agent an MCP server."""

import typer

from selfmod.cli.find_agent import options_of, process_for, run_and_stop
from selfmod.cli.options import Agent, GrantFs, GrantHost, User
from selfmod.core.names import DEFAULT_USER, require_label

app = typer.Typer()


@app.command()
def mcp(
    agent: Agent = None, user: User = DEFAULT_USER, grant_fs: GrantFs = None, grant_host: GrantHost = None
) -> None:
    """Offer the agent's tools and meta-tools to an MCP client, over stdio."""
    user = require_label("a user", user)
    process = process_for(agent, options_of(None, grant_fs, grant_host), works=True)

    from selfmod.server.mcp import serve_stdio

    run_and_stop(process, lambda: serve_stdio(process, user))

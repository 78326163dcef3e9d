"""Both directions, with programs that others wrote. Each is installed at a pinned version."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import uv

pytestmark = pytest.mark.slow

SERVERS = ["mcp-server-time==2025.9.25", "mcp-server-git==2025.9.25", "mcp==1.16.0", "pydantic==2.11.9"]
INSPECTOR = "@modelcontextprotocol/inspector@0.14.3"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_the_reference_servers_for_time_and_git(agent, tmp_path):
    venv, repo = tmp_path / "venv", tmp_path / "repo"
    run(uv.find_uv_bin(), "venv", "--python", sys.executable, venv)
    run(uv.find_uv_bin(), "pip", "install", "--compile-bytecode", "--python", venv, *SERVERS)
    run("git", "init", repo)
    (repo / "notes.txt").touch()
    process = await agent(
        servers={
            "time": {"command": str(venv / "bin/mcp-server-time"), "args": ["--local-timezone", "UTC"]},
            "git": {"command": str(venv / "bin/mcp-server-git"), "args": ["--repository", str(repo)]},
        }
    )
    assert await process.servers() == {"time": None, "git": None}
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    assert "T21:00" in (await process.call("convert_time", zones)).text
    assert "notes.txt" in (await process.call("git_status", {"repo_path": str(repo)})).text


def test_the_inspector_makes_a_tool_and_calls_it(tmp_path):
    def inspect(*arguments):
        server = [str(Path(sys.executable).with_name("selfmod")), "mcp"]
        return json.loads(
            run("npx", "--yes", INSPECTOR, "--cli", *server, "--method", *arguments, cwd=tmp_path)
        )

    code = "def shout(text: str) -> str:\n    return text.upper()"
    made = inspect("tools/call", "--tool-name", "create_tool", "--tool-arg", f"python_code={code}")
    assert "shout is ready" in made["content"][0]["text"]
    assert "shout" in [tool["name"] for tool in inspect("tools/list")["tools"]]
    assert (
        inspect("tools/call", "--tool-name", "shout", "--tool-arg", "text=hi")["content"][0]["text"] == "HI"
    )

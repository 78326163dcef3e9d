"""Three users do things at random. Each puts a word of their own into all that they write, which no other may meet."""

import random
import subprocess

import pytest

from selfmod.evolve import export_tree
from selfmod.testing import ScriptedModel, call
from tests.support.agents import ADD, all_that_is_stored, declaring, install, update

WORDS = {"ada": "zqalpha", "bob": "zqbravo", "eve": "zqecho"}
BROKEN = ADD.replace("a + b", "a + b if a > 1 else -1")
TOOL = '''from tools.add import add
def {name}(text: str = "{word}"):
    """Finds {word} things.

    >>> {name}("{word}")
    '{word}{sum}'
    """
    if text == "fail":
        raise RuntimeError("{word}")
    return text + str(add({n}, 2))
'''


def some_call(rng, word):
    """Names are often the same for all users, and sometimes nearly another's."""
    name, n, other = (
        rng.choice(["lookup", "report", f"{word}_tool"]),
        rng.randrange(2),
        rng.choice(list(WORDS)),
    )
    code = TOOL.format(name=name, word=word, n=n, sum=n + 2)
    theirs = rng.choice([f"tools/{other}/lookup.py", f"prompts/{other}/lookup.md", "processes/lookup.yaml"])
    return rng.choice(
        [
            *[call("create_tool", python_code=code)] * 2,
            call("create_tool", python_code=declaring(code, hosts=[f"{word}.example"])),
            call("update_tool", tool_name=name, python_code=code, reason=word),
            call(
                "update_tool",
                tool_name="add",
                python_code=rng.choice([ADD + f"# {word}", BROKEN]),
                reason=word,
            ),
            call("remove_tool", tool_name=rng.choice([name, "add"])),
            call(name, text=rng.choice([word, "fail"])),
            call(rng.choice(["zqalph_tool", "zqbrav_tool", "zqech_tool"])),
            call("add", a=n, b=3),
            call("self_prompt", action=rng.choice(["add", "modify", "list"]), label=name, content=word),
            call("store_memory", content=f"My things are {word}."),
            call("search_memory", query="things"),
            call("add_trigger", trigger_type="event", event_type=name, task=word),
            call("spawn_process", process_name=name, instructions=word),
            call("list_processes"),
            call("list_capabilities"),
            call("find_tools", query="finds things"),
            call("read_source", path=rng.choice(["", "tools", f"tools/{name}.py", theirs])),
            call("edit_source", path=theirs, old_text="zq", new_text="x", reason=word),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
async def test_nothing_of_one_user_reaches_another(agent, home, tmp_path, seed):
    rng, model = random.Random(seed), ScriptedModel(otherwise="Done.")
    process = await agent(
        model=model,
        on_approval=lambda approval: bool(approval.authority) or "Shared things stay as they are.",
        open_mode={"allow_process_spawn": True, "self_prompt_rate_limit": 20},
        library={"max_offered": 1 if seed % 2 else 40, "search_by_meaning": False},
    )
    await install(process, ADD)
    met = dict.fromkeys(WORDS, "")
    for _ in range(25):
        user = rng.choice(list(WORDS))
        model.turns, model.requests = [[some_call(rng, WORDS[user]) for _ in range(4)]], []
        events = [event async for event in process.stream(f"About my things, {WORDS[user]}", user=user)]
        met[user] += repr([events, model.requests, process.tools(user=user), process.prompts.system(user)])
    export_tree(process, tmp_path / "out", git=True)
    exported = subprocess.check_output(["git", "log", "--patch"], cwd=tmp_path / "out", text=True)
    met["default"] = exported + (await update(process, "add", BROKEN)).text

    assert (len({each.user for each in process.tools()}) > 2, "def add" in exported) == (True, True)
    for user, text in met.items():
        assert {owner for owner, word in WORDS.items() if word in text} == {user} & {*WORDS}
    await process.erase_user("ada")
    stored = all_that_is_stored(home)
    assert (b"zqalpha" in stored, b"zqbravo" in stored) == (False, True)

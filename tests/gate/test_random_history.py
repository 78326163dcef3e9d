"""Random changes, reverts and rollbacks never leave the agent broken."""

import asyncio
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from selfmod import AgentProcess, ProcessConfig, Refusal
from selfmod.store import Store
from tests.support.agents import create, update

names = st.sampled_from("abc")
bodies = st.sampled_from(["1", "2", "missing", "1 +"])
tops = st.sampled_from(["", "", "", "EXTRA = 1", "raise SystemExit"]) | st.builds(
    "from tools.{0} import {1}".format, names, st.sampled_from(["EXTRA", "__name__ as _other", "run as _run"])
)
actions = st.one_of(
    *[st.tuples(st.just("write"), names, tops, bodies)] * 3,
    st.tuples(st.sampled_from(["remove", "call"]), names),
    st.tuples(st.sampled_from(["revert", "rollback"]), st.integers(0, 30)),
)


async def act(process, action, *details):
    """Whether it changed the agent."""
    head, name = len(process.log()), details[0]
    if action == "write":
        code = f"{details[1]}\ndef run():\n    return {details[2]}"
        exists = any(tool.name == name for tool in process.tools())
        result = await (update(process, name, code) if exists else create(process, code, tool_name=name))
        return result.ok and "unchanged" not in result.text
    if action in ("remove", "call"):
        result = await (
            process.call("remove_tool", {"tool_name": name}) if action == "remove" else process.call(name)
        )
        return result.ok and action == "remove"
    try:
        return bool(head and await getattr(process, action)(name % head + (action == "revert")))
    except Refusal:
        return False


async def drive(home, script):
    async with AgentProcess("test", ProcessConfig(execution_mode="open"), home=home) as process:
        with Store(process.home) as store:
            history = store.records("test").history
            trees = [history.tree()]
            for step in script:
                log = process.log()
                changed = await act(process, *step)
                assert process.log()[: len(log)] == log
                assert len(process.log()) == len(log) + changed
                if changed:
                    trees.append(history.tree())
                    for tool in process.tools():
                        assert (await process.call(tool.name)).ok
                assert history.tree() == trees[-1]
            assert [history.tree(tree.generation) for tree in trees] == trees


@settings(max_examples=15)
@given(st.lists(actions, min_size=30, max_size=30))
def test_every_generation_loads_history_only_grows_and_a_refusal_alters_nothing(script):
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(drive(home, script))

-- A store as format 0003 wrote it, with a scripted model, on 2027-01-02 from 09:30 to 10:01 UTC.
-- The agent `test` is open, may edit its program, and has the owner's irreversible function `pay(amount: int)`. Its
-- budget is {on_exceeded: pause, max_llm_turns_per_run: 4}. It has the tool `add`, an edited program.py, an entry and a
-- memory each of `ada` and `bob`, and ada's hourly trigger, which has fired once. Its other runs, by conversation:
--   done            finished                              rejected        failed: the provider rejected the request
--   approval        waits for a change's approval         confirmation    waits for a call's confirmation
--   budget          waits for room in the run's budget    paused          paused by the owner
--   trigger:retry   an event that waits for its retry     trigger:queued  an event that has not begun
-- The agent `frugal` has a finished run, and one (`day`) that waits for room under max_llm_turns_per_day: 1.
-- The agent `held` has the mark of a suspension, which this format wrote only with workers, and a queued event.
PRAGMA journal_mode = WAL;
CREATE TABLE agents ( name TEXT NOT NULL, manifest TEXT, parent TEXT, chosen_model TEXT, chosen_over TEXT, generation INTEGER NOT NULL, erased INTEGER NOT NULL, PRIMARY KEY (name) );
INSERT INTO agents VALUES ('test', NULL, NULL, NULL, NULL, 5, 0);
INSERT INTO agents VALUES ('frugal', NULL, NULL, NULL, NULL, 0, 0);
INSERT INTO agents VALUES ('held', NULL, NULL, NULL, NULL, 0, 0);
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
INSERT INTO alembic_version VALUES ('0003');
CREATE TABLE approvals ( position INTEGER NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, "key" TEXT NOT NULL, user TEXT, run TEXT, kind TEXT NOT NULL, status TEXT NOT NULL, verdict TEXT NOT NULL, time DATETIME NOT NULL, body JSON NOT NULL, PRIMARY KEY (position), UNIQUE (id) );
INSERT INTO approvals VALUES (1, '6cb16d1d', 'test', '0d2ac5e4fe10e13124c8ae17ea554680c8caf582f0e168e6068078c2425ab7ca', 'default', '57cba93150b4807c', 'change', 'pending', '', '2027-01-02 10:01:00.000000', '{"reason": "Create fetch", "authority": {"hosts": ["127.0.0.1:9"], "read": [], "write": [], "commands": [], "packages": [], "servers": []}, "sources": [], "patch": {"edits": {"tools/fetch.py": "# /// script\n# [tool.selfmod]\n# hosts = [\"127.0.0.1:9\"]\n# ///\nfrom urllib.request import urlopen\ndef fetch(url: str):\n    return urlopen(url).read().decode()\n"}, "base": 5, "author": "agent", "reason": "Create fetch", "kind": "change", "user": "default", "run": "57cba93150b4807c", "call": "call_4", "supersedes": [], "sources": [], "role": "task", "scores": null}, "diff": "--- /dev/null\n+++ b/tools/fetch.py\n@@ -0,0 +1,7 @@\n+# /// script\n+# [tool.selfmod]\n+# hosts = [\"127.0.0.1:9\"]\n+# ///\n+from urllib.request import urlopen\n+def fetch(url: str):\n+    return urlopen(url).read().decode()\n", "checks": [{"path": "tools/fetch.py", "name": "names", "passed": true, "detail": ""}, {"path": "tools/fetch.py", "name": "load", "passed": true, "detail": ""}], "tool": null, "arguments": {}}');
INSERT INTO approvals VALUES (2, 'a1103758', 'test', '487a7e0392a3bbe5890b19037436dce218b6a511555c05029e3b19d42ee901f7', 'default', '9f428dab8a464ae2', 'call', 'pending', '', '2027-01-02 10:01:00.000000', '{"reason": "Call pay, which is irreversible", "authority": {"hosts": [], "read": [], "write": [], "commands": [], "packages": [], "servers": []}, "sources": [], "patch": null, "diff": "", "checks": [], "tool": "pay", "arguments": {"amount": 5}}');
CREATE INDEX approvals_by_key ON approvals (agent, "key");
CREATE INDEX approvals_by_status ON approvals (agent, status);
CREATE TABLE cases ( position INTEGER NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL, id TEXT NOT NULL, user TEXT NOT NULL, size INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (position) );
INSERT INTO cases VALUES (1, 'test', 'add', 'call-5be6d5f390', 'default', 119, '{"id": "call-5be6d5f390", "arguments": {"a": 1, "b": 2}, "returns": "3", "user": "default", "tape": [], "raises": null}');
INSERT INTO cases VALUES (2, 'test', 'add', 'call-6d4403f7c3', 'default', 119, '{"id": "call-6d4403f7c3", "arguments": {"a": 0, "b": 1}, "returns": "1", "user": "default", "tape": [], "raises": null}');
INSERT INTO cases VALUES (3, 'test', 'add', 'call-1422ea6024', 'default', 119, '{"id": "call-1422ea6024", "arguments": {"a": 1, "b": 1}, "returns": "2", "user": "default", "tape": [], "raises": null}');
INSERT INTO cases VALUES (4, 'test', 'add', 'call-33a60cb250', 'default', 119, '{"id": "call-33a60cb250", "arguments": {"a": 2, "b": 1}, "returns": "3", "user": "default", "tape": [], "raises": null}');
INSERT INTO cases VALUES (5, 'test', 'add', 'call-227c742264', 'default', 119, '{"id": "call-227c742264", "arguments": {"a": 3, "b": 1}, "returns": "4", "user": "default", "tape": [], "raises": null}');
INSERT INTO cases VALUES (6, 'test', 'add', 'call-0f956d1397', 'default', 119, '{"id": "call-0f956d1397", "arguments": {"a": 2, "b": 2}, "returns": "4", "user": "default", "tape": [], "raises": null}');
CREATE INDEX cases_by_tool ON cases (agent, tool, position, id, size);
CREATE TABLE files ( agent TEXT NOT NULL, path TEXT NOT NULL, generation INTEGER NOT NULL, text TEXT, PRIMARY KEY (agent, path, generation) );
INSERT INTO files VALUES ('test', 'tools/add.py', 1, 'def add(a: int, b: int) -> int:
    """Add two numbers.

    >>> add(2, 3)
    5
    """
    return a + b
');
INSERT INTO files VALUES ('test', 'program.py', 2, '"""The agent''s loop. The host calls `step` again and again, until it returns True.

This file holds policy only. `agent.py` describes the interface, behind which the host keeps its authority.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from selfmod.agent import Agent, Call, ContextOverflow, Reply, Tool

COMPACT_AT = 0.7

# Tools that this program runs itself, each with its `async def handler(agent, arguments)`, which returns the result.
OWN_TOOLS: list[tuple[Tool, Callable[[Agent, dict[str, Any]], Awaitable[Any]]]] = []


async def step(agent: Agent) -> bool:
    """Ask the model once and run the calls that it makes. A reply with no calls is the answer."""
    reply = await think(agent)
    if reply.calls:
        await act(agent, reply.calls)
    return not reply.calls


def choose_model(agent: Agent) -> str:
    return agent.models[0]


def choose_tools(agent: Agent) -> list[Tool]:
    """Keep their order steady, since providers cache the start of a request."""
    return agent.tools + [tool for tool, _ in OWN_TOOLS]


async def think(agent: Agent) -> Reply:
    if agent.context_used > COMPACT_AT:
        await agent.compact()
    model, tools = choose_model(agent), choose_tools(agent)
    try:
        return await agent.ask(system=agent.system_prompt, tools=tools, model=model)
    except ContextOverflow:
        # `context_used` is an estimate, and the provider has the last word.
        await agent.compact(must=True)
        return await agent.ask(system=agent.system_prompt, tools=tools, model=model)


async def act(agent: Agent, calls: list[Call]) -> None:
    handlers = {tool.name: handler for tool, handler in OWN_TOOLS}
    await agent.dispatch([call for call in calls if call.name not in handlers])
    for call in calls:
        if call.name in handlers:
            try:
                await agent.resolve(call, await handlers[call.name](agent, call.arguments))
            except Exception as error:
                await agent.resolve(call, f"{type(error).__name__}: {error}", ok=False)
');
INSERT INTO files VALUES ('test', 'prompts/ada/Tone.md', 3, 'Be brief.
');
INSERT INTO files VALUES ('test', 'prompts/bob/Tone.md', 4, 'Answer in French.
');
INSERT INTO files VALUES ('test', 'triggers/cron-52532c23.yaml', 5, 'type: cron
task: Check the hives.
user: ada
cron_expression: 0 * * * *
');
CREATE INDEX files_by_generation ON files (agent, generation);
CREATE TABLE generations ( agent TEXT NOT NULL, generation INTEGER NOT NULL, author TEXT NOT NULL, kind TEXT NOT NULL, reason TEXT NOT NULL, time DATETIME NOT NULL, paths JSON NOT NULL, checks JSON NOT NULL, user TEXT, run TEXT, call TEXT, superseded JSON NOT NULL, sources JSON NOT NULL, approval TEXT, granted JSON, scores JSON, PRIMARY KEY (agent, generation) );
INSERT INTO generations VALUES ('test', 1, 'agent', 'change', 'Create add: Add two numbers.', '2027-01-02 09:30:00.000000', '["tools/add.py"]', '[{"path": "tools/add.py", "name": "names", "passed": true, "detail": ""}, {"path": "tools/add.py", "name": "load", "passed": true, "detail": ""}, {"path": "tools/add.py", "name": "doctests", "passed": true, "detail": "1 passed"}]', 'default', 'd57b6c856d41e753', 'call_1', '[]', '[]', NULL, NULL, NULL);
INSERT INTO generations VALUES ('test', 2, 'agent', 'change', 'A test edits it', '2027-01-02 09:30:00.000000', '["program.py"]', '[{"path": "program.py", "name": "static", "passed": true, "detail": ""}, {"path": "program.py", "name": "load", "passed": true, "detail": ""}, {"path": "program.py", "name": "answer a question", "passed": true, "detail": ""}, {"path": "program.py", "name": "call a tool", "passed": true, "detail": ""}, {"path": "program.py", "name": "survive a tool''s error", "passed": true, "detail": ""}, {"path": "program.py", "name": "edit itself", "passed": true, "detail": ""}]', 'default', NULL, NULL, '[]', '[]', NULL, NULL, NULL);
INSERT INTO generations VALUES ('test', 3, 'agent', 'change', 'Add the entry Tone', '2027-01-02 09:30:00.000000', '["prompts/ada/Tone.md"]', '[]', 'ada', NULL, NULL, '[]', '[]', NULL, NULL, NULL);
INSERT INTO generations VALUES ('test', 4, 'agent', 'change', 'Add the entry Tone', '2027-01-02 09:30:00.000000', '["prompts/bob/Tone.md"]', '[]', 'bob', NULL, NULL, '[]', '[]', NULL, NULL, NULL);
INSERT INTO generations VALUES ('test', 5, 'agent', 'change', 'Add the trigger cron-52532c23', '2027-01-02 09:30:00.000000', '["triggers/cron-52532c23.yaml"]', '[]', 'ada', NULL, NULL, '[]', '[]', NULL, NULL, NULL);
CREATE INDEX generations_by_run ON generations (agent, run);
CREATE TABLE journal ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, user TEXT NOT NULL, conversation TEXT NOT NULL, run TEXT NOT NULL, generation INTEGER NOT NULL, time DATETIME NOT NULL, kind TEXT NOT NULL, body JSON NOT NULL );
INSERT INTO journal VALUES (1, 'test', 'default', 'done', 'd57b6c856d41e753', 0, '2027-01-02 09:30:00.000000', 'user', '{"text": "Add 1 and 2."}');
INSERT INTO journal VALUES (2, 'test', 'default', 'done', 'd57b6c856d41e753', 0, '2027-01-02 09:30:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_1", "name": "create_tool", "arguments": "{\"python_code\": \"def add(a: int, b: int) -> int:\\n    \\\"\\\"\\\"Add two numbers.\\n\\n    >>> add(2, 3)\\n    5\\n    \\\"\\\"\\\"\\n    return a + b\\n\"}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (3, 'test', 'default', 'done', 'd57b6c856d41e753', 0, '2027-01-02 09:30:00.000000', 'result', '{"call_id": "call_1", "name": "create_tool", "text": "add is ready (generation 1).", "ok": true}');
INSERT INTO journal VALUES (4, 'test', 'default', 'done', 'd57b6c856d41e753', 1, '2027-01-02 09:30:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_2", "name": "add", "arguments": "{\"a\": 1, \"b\": 2}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (5, 'test', 'default', 'done', 'd57b6c856d41e753', 1, '2027-01-02 09:30:00.000000', 'result', '{"call_id": "call_2", "name": "add", "text": "3", "ok": true}');
INSERT INTO journal VALUES (6, 'test', 'default', 'done', 'd57b6c856d41e753', 1, '2027-01-02 09:30:00.000000', 'reply', '{"text": "It is 3.", "calls": [], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (7, 'test', 'ada', 'trigger:cron-52532c23', '4470ac173a436a19b0bea8d2', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Check the hives.\n\nThe cron trigger cron-52532c23 fired, with this payload:\n{\"scheduled_for\": \"2027-01-02T10:00:00+00:00\", \"late\": false}"}');
INSERT INTO journal VALUES (8, 'test', 'ada', 'trigger:cron-52532c23', '4470ac173a436a19b0bea8d2', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "The hives are well.", "calls": [], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (9, 'test', 'default', 'rejected', '353ae43aded07343', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Say something forbidden."}');
INSERT INTO journal VALUES (10, 'test', 'default', 'approval', '57cba93150b4807c', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Make a tool that fetches."}');
INSERT INTO journal VALUES (11, 'test', 'default', 'approval', '57cba93150b4807c', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_4", "name": "create_tool", "arguments": "{\"python_code\": \"# /// script\\n# [tool.selfmod]\\n# hosts = [\\\"127.0.0.1:9\\\"]\\n# ///\\nfrom urllib.request import urlopen\\ndef fetch(url: str):\\n    return urlopen(url).read().decode()\\n\"}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (12, 'test', 'default', 'confirmation', '9f428dab8a464ae2', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Pay 5."}');
INSERT INTO journal VALUES (13, 'test', 'default', 'confirmation', '9f428dab8a464ae2', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_5", "name": "pay", "arguments": "{\"amount\": 5}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (14, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Keep adding."}');
INSERT INTO journal VALUES (15, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_6", "name": "add", "arguments": "{\"a\": 0, \"b\": 1}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (16, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'result', '{"call_id": "call_6", "name": "add", "text": "1", "ok": true}');
INSERT INTO journal VALUES (17, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_7", "name": "add", "arguments": "{\"a\": 1, \"b\": 1}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (18, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'result', '{"call_id": "call_7", "name": "add", "text": "2", "ok": true}');
INSERT INTO journal VALUES (19, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_8", "name": "add", "arguments": "{\"a\": 2, \"b\": 1}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (20, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'result', '{"call_id": "call_8", "name": "add", "text": "3", "ok": true}');
INSERT INTO journal VALUES (21, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_9", "name": "add", "arguments": "{\"a\": 3, \"b\": 1}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (22, 'test', 'default', 'budget', '5cb050c28567a580', 5, '2027-01-02 10:01:00.000000', 'result', '{"call_id": "call_9", "name": "add", "text": "4", "ok": true}');
INSERT INTO journal VALUES (23, 'test', 'default', 'paused', 'c54c4643827325b1', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "Add 2 and 2."}');
INSERT INTO journal VALUES (24, 'test', 'default', 'paused', 'c54c4643827325b1', 5, '2027-01-02 10:01:00.000000', 'reply', '{"text": "", "calls": [{"id": "call_10", "name": "add", "arguments": "{\"a\": 2, \"b\": 2}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (25, 'test', 'default', 'paused', 'c54c4643827325b1', 5, '2027-01-02 10:01:00.000000', 'result', '{"call_id": "call_10", "name": "add", "text": "4", "ok": true}');
INSERT INTO journal VALUES (26, 'test', 'default', 'trigger:retry', '60ecc32e8dbf346e353e7447', 0, '2027-01-02 10:01:00.000000', 'contact', '{"call_id": null, "action": "receive the task", "effect": false, "source": "trigger retry"}');
INSERT INTO journal VALUES (27, 'test', 'default', 'trigger:retry', '60ecc32e8dbf346e353e7447', 5, '2027-01-02 10:01:00.000000', 'user', '{"text": "The event trigger retry fired, with this payload:\n{\"n\": 1}"}');
INSERT INTO journal VALUES (28, 'frugal', 'default', 'first', '8cc3b6e181c1778b', 0, '2027-01-02 10:01:00.000000', 'user', '{"text": "First."}');
INSERT INTO journal VALUES (29, 'frugal', 'default', 'first', '8cc3b6e181c1778b', 0, '2027-01-02 10:01:00.000000', 'reply', '{"text": "One.", "calls": [], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (30, 'frugal', 'default', 'day', 'b358f45b8c7236b6', 0, '2027-01-02 10:01:00.000000', 'user', '{"text": "Second."}');
CREATE INDEX journal_by_conversation ON journal (agent, user, conversation, id);
CREATE INDEX journal_by_run ON journal (run);
CREATE TABLE marks ( agent TEXT NOT NULL, name TEXT NOT NULL, value JSON NOT NULL, PRIMARY KEY (agent, name) );
INSERT INTO marks VALUES ('test', 'cron cron-52532c23', '"2027-01-02T10:01:00+00:00"');
INSERT INTO marks VALUES ('held', 'suspended', 'true');
CREATE TABLE memories ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, shelf TEXT NOT NULL, user TEXT NOT NULL, digest TEXT NOT NULL, content TEXT NOT NULL, tags JSON NOT NULL, sources JSON NOT NULL, run TEXT, time DATETIME NOT NULL, vector_model TEXT, vector BLOB );
INSERT INTO memories VALUES (1, 'test', 'ada', 'ada', '5ce818fe8f703a3ebf9c35557fd26238', 'Ada keeps bees.', '[]', '[]', NULL, '2027-01-02 09:30:00.000000', NULL, NULL);
INSERT INTO memories VALUES (2, 'test', 'bob', 'bob', 'e5b0ff86c5dc9f6a8fd1706c04ced495', 'Bob''s dogs bark.', '[]', '[]', NULL, '2027-01-02 09:30:00.000000', NULL, NULL);
CREATE INDEX memories_by_digest ON memories (agent, shelf, digest);
CREATE INDEX memories_by_shelf ON memories (agent, shelf, id);
CREATE TABLE runs ( position INTEGER NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, user TEXT NOT NULL, conversation TEXT NOT NULL, task TEXT NOT NULL, created_at DATETIME NOT NULL, status TEXT NOT NULL, holder TEXT, answer TEXT NOT NULL, error TEXT NOT NULL, generation INTEGER NOT NULL, model_calls INTEGER NOT NULL, tool_calls INTEGER NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, dollars DOUBLE NOT NULL, irreversible_calls INTEGER NOT NULL, approval TEXT, kind TEXT NOT NULL, parent TEXT, root TEXT, sources JSON NOT NULL, findings JSON NOT NULL, steps INTEGER NOT NULL, step_from BIGINT, program TEXT, checkpoint TEXT NOT NULL, more BOOLEAN NOT NULL, continuations INTEGER NOT NULL, "trigger" TEXT, hops INTEGER NOT NULL, attempts INTEGER NOT NULL, retry_at DATETIME, owners_order TEXT, lane TEXT, announce_at DATETIME, options JSON NOT NULL, PRIMARY KEY (position), UNIQUE (id) );
INSERT INTO runs VALUES (1, 'd57b6c856d41e753', 'test', 'default', 'done', 'Add 1 and 2.', '2027-01-02 09:30:00.000000', 'done', '7143ed7582e1937d:cc9e79a2', 'It is 3.', '', 1, 3, 2, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 2, NULL, '1d8fc6ceb1f94c63', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (2, '4470ac173a436a19b0bea8d2', 'test', 'ada', 'trigger:cron-52532c23', 'Check the hives.

The cron trigger cron-52532c23 fired, with this payload:
{"scheduled_for": "2027-01-02T10:00:00+00:00", "late": false}', '2027-01-02 10:01:00.000000', 'done', '7143ed7582e1937d:cc9e79a2', 'The hives are well.', '', 5, 1, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 0, 7, '3c24c9dd599df3d9', '', 0, 0, 'cron-52532c23', 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (3, '353ae43aded07343', 'test', 'default', 'rejected', 'Say something forbidden.', '2027-01-02 10:01:00.000000', 'failed', '7143ed7582e1937d:cc9e79a2', '', 'scripted rejected the request: The content was filtered (HTTP 400).', 5, 1, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 0, 9, '3c24c9dd599df3d9', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (4, '57cba93150b4807c', 'test', 'default', 'approval', 'Make a tool that fetches.', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'The owner has to decide on 6cb16d1d. `selfmod pending` shows it.', 5, 1, 0, 0, 0, 0.0, 0, '6cb16d1d', 'task', NULL, NULL, '[]', '[]', 0, 10, '3c24c9dd599df3d9', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (5, '9f428dab8a464ae2', 'test', 'default', 'confirmation', 'Pay 5.', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'The owner has to decide on a1103758. `selfmod pending` shows it.', 5, 1, 0, 0, 0, 0.0, 0, 'a1103758', 'task', NULL, NULL, '[]', '[]', 0, 12, '3c24c9dd599df3d9', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (6, '5cb050c28567a580', 'test', 'default', 'budget', 'Keep adding.', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'The run''s limit of 4 model calls is reached. Raise budget.max_llm_turns_per_run.', 5, 4, 4, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 4, 22, '3c24c9dd599df3d9', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (7, 'c54c4643827325b1', 'test', 'default', 'paused', 'Add 2 and 2.', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'The run is paused.', 5, 1, 1, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 1, NULL, '3c24c9dd599df3d9', '', 0, 0, NULL, 0, 0, NULL, 'pause', NULL, NULL, '{}');
INSERT INTO runs VALUES (8, '60ecc32e8dbf346e353e7447', 'test', 'default', 'trigger:retry', 'The event trigger retry fired, with this payload:
{"n": 1}', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'scripted is rate limited: Slow down (HTTP 429). It will be tried again.', 5, 1, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '["trigger retry"]', '[]', 0, 27, '3c24c9dd599df3d9', '', 0, 0, 'retry', 0, 1, '2027-01-02 10:01:02.000000', NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (9, 'd8ebe6e2dd6c32d3a92106f9', 'test', 'default', 'trigger:queued', 'The event trigger queued fired, with this payload:
{"n": 2}', '2027-01-02 10:01:00.000000', 'queued', NULL, '', '', 0, 0, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '["trigger queued"]', '[]', 0, NULL, NULL, '', 0, 0, 'queued', 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (10, '8cc3b6e181c1778b', 'frugal', 'default', 'first', 'First.', '2027-01-02 10:01:00.000000', 'done', 'fbad9bb73557d338:c28a2eb9', 'One.', '', 0, 1, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 0, NULL, '1d8fc6ceb1f94c63', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (11, 'b358f45b8c7236b6', 'frugal', 'default', 'day', 'Second.', '2027-01-02 10:01:00.000000', 'waiting', NULL, '', 'The day''s limit of 1 model calls is reached. Raise budget.max_llm_turns_per_day, or wait until midnight UTC.', 0, 0, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 0, NULL, '1d8fc6ceb1f94c63', '', 0, 0, NULL, 0, 0, NULL, NULL, NULL, NULL, '{}');
INSERT INTO runs VALUES (12, 'd4564ef934030b0c3edfb0f0', 'held', 'default', 'trigger:held', 'The event trigger held fired, with this payload:
{"n": 3}', '2027-01-02 10:01:00.000000', 'queued', NULL, '', '', 0, 0, 0, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '["trigger held"]', '[]', 0, NULL, NULL, '', 0, 0, 'held', 0, 0, NULL, NULL, NULL, NULL, '{}');
CREATE INDEX runs_by_agent ON runs (agent, position);
CREATE INDEX runs_by_holder ON runs (status, holder, agent);
CREATE INDEX runs_by_lane ON runs (lane);
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_status ON runs (agent, status, user, conversation);
CREATE INDEX runs_by_user ON runs (agent, user, kind, position);
CREATE TABLE spending ( agent TEXT NOT NULL, day TEXT NOT NULL, runs BIGINT NOT NULL, model_calls BIGINT NOT NULL, tool_calls BIGINT NOT NULL, irreversible_calls BIGINT NOT NULL, tokens BIGINT NOT NULL, dollars DOUBLE NOT NULL, PRIMARY KEY (agent, day) );
INSERT INTO spending VALUES ('test', '2027-01-02', 8, 13, 7, 0, 0, 0.0);
INSERT INTO spending VALUES ('frugal', '2027-01-02', 2, 1, 0, 0, 0, 0.0);
CREATE TABLE tool_vectors ( agent TEXT NOT NULL, "key" TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (agent, "key") );
CREATE TABLE versions ( agent TEXT NOT NULL, tool TEXT NOT NULL, version TEXT NOT NULL, calls BIGINT NOT NULL, failures BIGINT NOT NULL, strikes INTEGER NOT NULL, seconds DOUBLE NOT NULL, tested BOOLEAN NOT NULL, verified TEXT, off TEXT, off_for TEXT, last_called DATETIME, PRIMARY KEY (agent, tool, version) );
INSERT INTO versions VALUES ('test', 'add', '62084ffc96f6233f869b30044f6786f0e1c9aff29fd6ad0000bf100ccb0a2e2d', 6, 0, 0, 4.16176099975018587429e-03, 1, NULL, NULL, NULL, '2027-01-02 10:01:00.000000');
CREATE INDEX versions_off ON versions (agent, off_for);
CREATE VIRTUAL TABLE memory_index USING fts5(words, tokenize='porter ascii');
INSERT INTO memory_index (rowid, words) VALUES (1, '0126882821198ada 0126882821198keeps 0126882821198bees');
INSERT INTO memory_index (rowid, words) VALUES (2, '1001338917897bob 1001338917897s 1001338917897dogs 1001338917897bark');

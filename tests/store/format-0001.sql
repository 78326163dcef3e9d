-- A store as format 0001 wrote it.
PRAGMA journal_mode = WAL;
CREATE TABLE alembic_version ( version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num) );
INSERT INTO alembic_version VALUES ('0001');
CREATE TABLE agents ( name TEXT NOT NULL, manifest TEXT, parent TEXT, chosen_model TEXT, chosen_over TEXT, generation INTEGER NOT NULL, erased INTEGER NOT NULL, PRIMARY KEY (name) );
INSERT INTO agents VALUES ('test', NULL, NULL, NULL, NULL, 2, 0);
CREATE TABLE approvals ( position INTEGER NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, "key" TEXT NOT NULL, user TEXT, run TEXT, kind TEXT NOT NULL, status TEXT NOT NULL, verdict TEXT NOT NULL, time DATETIME NOT NULL, body JSON NOT NULL, PRIMARY KEY (position), UNIQUE (id) );
INSERT INTO approvals VALUES (1, '9cd9cb3a', 'test', '0d2ac5e4fe10e13124c8ae17ea554680c8caf582f0e168e6068078c2425ab7ca', 'default', NULL, 'change', 'pending', '', '2027-01-02 16:09:11.359171', '{"reason": "Create fetch", "authority": {"hosts": ["127.0.0.1:9"], "read": [], "write": [], "commands": [], "packages": [], "servers": []}, "sources": [], "patch": {"edits": {"tools/fetch.py": "# /// script\n# [tool.selfmod]\n# hosts = [\"127.0.0.1:9\"]\n# ///\nfrom urllib.request import urlopen\ndef fetch(url: str):\n    return urlopen(url).read().decode()\n"}, "base": 2, "author": "agent", "reason": "Create fetch", "kind": "change", "user": "default", "run": null, "call": null, "supersedes": [], "sources": [], "role": "task"}, "diff": "--- /dev/null\n+++ b/tools/fetch.py\n@@ -0,0 +1,7 @@\n+# /// script\n+# [tool.selfmod]\n+# hosts = [\"127.0.0.1:9\"]\n+# ///\n+from urllib.request import urlopen\n+def fetch(url: str):\n+    return urlopen(url).read().decode()\n", "checks": [{"path": "tools/fetch.py", "name": "names", "passed": true, "detail": ""}, {"path": "tools/fetch.py", "name": "load", "passed": true, "detail": ""}], "tool": null, "arguments": {}}');
CREATE INDEX approvals_by_key ON approvals (agent, "key");
CREATE INDEX approvals_by_status ON approvals (agent, status);
CREATE TABLE cases ( position INTEGER NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL, id TEXT NOT NULL, user TEXT NOT NULL, size INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (position) );
INSERT INTO cases VALUES (1, 'test', 'add', 'call-5be6d5f390', 'default', 119, '{"id": "call-5be6d5f390", "arguments": {"a": 1, "b": 2}, "returns": "3", "user": "default", "tape": [], "raises": null}');
CREATE INDEX cases_by_tool ON cases (agent, tool, position, id, size);
CREATE TABLE files ( agent TEXT NOT NULL, path TEXT NOT NULL, generation INTEGER NOT NULL, text TEXT, PRIMARY KEY (agent, path, generation) );
INSERT INTO files VALUES ('test', 'tools/add.py', 1, 'def add(a: int, b: int) -> int:
    """Add two numbers.

    >>> add(2, 3)
    5
    """
    return a + b
');
INSERT INTO files VALUES ('test', 'prompts/default/Tone.md', 2, 'Be brief.
');
CREATE INDEX files_by_generation ON files (agent, generation);
CREATE TABLE generations ( agent TEXT NOT NULL, generation INTEGER NOT NULL, author TEXT NOT NULL, kind TEXT NOT NULL, reason TEXT NOT NULL, time DATETIME NOT NULL, paths JSON NOT NULL, checks JSON NOT NULL, user TEXT, run TEXT, call TEXT, superseded JSON NOT NULL, sources JSON NOT NULL, approval TEXT, granted JSON, PRIMARY KEY (agent, generation) );
INSERT INTO generations VALUES ('test', 1, 'agent', 'change', 'Create add: Add two numbers.', '2027-01-02 16:09:11.323047', '["tools/add.py"]', '[{"path": "tools/add.py", "name": "names", "passed": true, "detail": ""}, {"path": "tools/add.py", "name": "load", "passed": true, "detail": ""}, {"path": "tools/add.py", "name": "doctests", "passed": true, "detail": "1 passed"}]', 'default', 'efde118fda0c4fcb', 'call_1', '[]', '[]', NULL, NULL);
INSERT INTO generations VALUES ('test', 2, 'agent', 'change', 'Add the entry Tone', '2027-01-02 16:09:11.340971', '["prompts/default/Tone.md"]', '[]', 'default', NULL, NULL, '[]', '[]', NULL, NULL);
CREATE TABLE journal ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, user TEXT NOT NULL, conversation TEXT NOT NULL, run TEXT NOT NULL, generation INTEGER NOT NULL, time DATETIME NOT NULL, kind TEXT NOT NULL, body JSON NOT NULL );
INSERT INTO journal VALUES (1, 'test', 'default', 'c', 'efde118fda0c4fcb', 0, '2027-01-02 16:09:11.212745', 'user', '{"text": "Add 1 and 2."}');
INSERT INTO journal VALUES (2, 'test', 'default', 'c', 'efde118fda0c4fcb', 0, '2027-01-02 16:09:11.216385', 'reply', '{"text": "", "calls": [{"id": "call_1", "name": "create_tool", "arguments": "{\"python_code\": \"def add(a: int, b: int) -> int:\\n    \\\"\\\"\\\"Add two numbers.\\n\\n    >>> add(2, 3)\\n    5\\n    \\\"\\\"\\\"\\n    return a + b\\n\", \"call_with\": {\"a\": 1, \"b\": 2}}"}], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
INSERT INTO journal VALUES (3, 'test', 'default', 'c', 'efde118fda0c4fcb', 0, '2027-01-02 16:09:11.336275', 'result', '{"call_id": "call_1", "name": "create_tool", "text": "add is ready (generation 1). It returned:\n3", "ok": true}');
INSERT INTO journal VALUES (4, 'test', 'default', 'c', 'efde118fda0c4fcb', 1, '2027-01-02 16:09:11.337972', 'reply', '{"text": "It is 3.", "calls": [], "usage": {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}, "model": "", "native": ""}');
CREATE INDEX journal_by_conversation ON journal (agent, user, conversation, id);
CREATE INDEX journal_by_run ON journal (run);
CREATE TABLE marks ( agent TEXT NOT NULL, name TEXT NOT NULL, value JSON NOT NULL, PRIMARY KEY (agent, name) );
CREATE TABLE memories ( id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, shelf TEXT NOT NULL, user TEXT NOT NULL, digest TEXT NOT NULL, content TEXT NOT NULL, tags JSON NOT NULL, sources JSON NOT NULL, run TEXT, time DATETIME NOT NULL, vector_model TEXT, vector BLOB );
INSERT INTO memories VALUES (1, 'test', 'default', 'default', '8c6e10ff36f22620113b9a3e093e8e75', 'The dogs bark.', '[]', '[]', NULL, '2027-01-02 16:09:11.342846', NULL, NULL);
CREATE INDEX memories_by_digest ON memories (agent, shelf, digest);
CREATE INDEX memories_by_shelf ON memories (agent, shelf, id);
CREATE TABLE runs ( position INTEGER NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, user TEXT NOT NULL, conversation TEXT NOT NULL, task TEXT NOT NULL, created_at DATETIME NOT NULL, status TEXT NOT NULL, holder TEXT, answer TEXT NOT NULL, error TEXT NOT NULL, generation INTEGER NOT NULL, model_calls INTEGER NOT NULL, tool_calls INTEGER NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, dollars DOUBLE NOT NULL, irreversible_calls INTEGER NOT NULL, approval TEXT, kind TEXT NOT NULL, parent TEXT, root TEXT, sources JSON NOT NULL, findings JSON NOT NULL, steps INTEGER NOT NULL, step_from BIGINT, program TEXT, checkpoint TEXT NOT NULL, more BOOLEAN NOT NULL, continuations INTEGER NOT NULL, "trigger" TEXT, hops INTEGER NOT NULL, attempts INTEGER NOT NULL, retry_at DATETIME, owners_order TEXT, options JSON NOT NULL, PRIMARY KEY (position), UNIQUE (id) );
INSERT INTO runs VALUES (1, 'efde118fda0c4fcb', 'test', 'default', 'c', 'Add 1 and 2.', '2027-01-02 16:09:11.203596', 'done', 'b88776ee8dbc00bf:75a90704', 'It is 3.', '', 1, 2, 1, 0, 0, 0.0, 0, NULL, 'task', NULL, NULL, '[]', '[]', 1, NULL, '1d8fc6ceb1f94c63', '', 0, 0, NULL, 0, 0, NULL, NULL, '{}');
CREATE INDEX runs_by_agent ON runs (agent, position);
CREATE INDEX runs_by_holder ON runs (status, holder, agent);
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_status ON runs (agent, status, user, conversation);
CREATE INDEX runs_by_user ON runs (agent, user, kind, position);
CREATE TABLE spending ( agent TEXT NOT NULL, day TEXT NOT NULL, runs BIGINT NOT NULL, model_calls BIGINT NOT NULL, tool_calls BIGINT NOT NULL, irreversible_calls BIGINT NOT NULL, tokens BIGINT NOT NULL, dollars DOUBLE NOT NULL, PRIMARY KEY (agent, day) );
INSERT INTO spending VALUES ('test', '2027-01-02', 1, 2, 1, 0, 0, 0.0);
CREATE TABLE versions ( agent TEXT NOT NULL, tool TEXT NOT NULL, version TEXT NOT NULL, calls BIGINT NOT NULL, failures BIGINT NOT NULL, strikes INTEGER NOT NULL, seconds DOUBLE NOT NULL, tested BOOLEAN NOT NULL, verified TEXT, off TEXT, off_for TEXT, PRIMARY KEY (agent, tool, version) );
INSERT INTO versions VALUES ('test', 'add', '62084ffc96f6233f869b30044f6786f0e1c9aff29fd6ad0000bf100ccb0a2e2d', 1, 0, 0, 3.26246800068474840372e-03, 1, NULL, NULL, NULL);
CREATE INDEX versions_off ON versions (agent, off_for);
CREATE VIRTUAL TABLE memory_index USING fts5(words, tokenize='porter ascii');
INSERT INTO memory_index (rowid, words) VALUES (1, '0587019742033the 0587019742033dogs 0587019742033bark');

import asyncio
import sqlite3
from contextlib import closing

from tests.support.locks import locked, wait_briefly


async def test_a_locked_store_gives_503_to_writes_and_still_serves_reads(serve, home, monkeypatch):
    wait_briefly(monkeypatch)
    api = await serve("Done.")
    with locked(home):
        writes = [api.post("/tasks", json={"task": "Go"}) for _ in range(20)]
        *refused, health, runs = await asyncio.gather(*writes, api.get(f"{api.url}/health"), api.get("/runs"))
    assert {(each.status_code, each.headers.get("Retry-After")) for each in refused} == {(503, "5")}
    assert "Another process holds the lock" in refused[0].json()["error"]["message"]
    assert (health.status_code, runs.json()["items"]) == (200, [])
    assert (await api.post("/tasks", json={"task": "Go"})).is_success


async def test_what_is_not_yet_gone_from_the_disk_is_only_accepted(serve, home):
    api = await serve()
    await api.process.call("store_memory", {"content": "Drinks tea"}, user="ada")
    with closing(sqlite3.connect(home / "selfmod.db")) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM agents").fetchall()
        forgotten, erased = await api.delete("/memories/1?user=ada"), await api.delete("/users/ada")
    assert (forgotten.status_code, erased.status_code) == (202, 202)
    assert erased.json()["remains"] == forgotten.json()
    assert "not yet gone" in forgotten.json()["notice"]

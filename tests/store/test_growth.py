"""Counts the work that the database does, which unlike time is the same on each run."""

from contextlib import contextmanager

from selfmod import TriggerEvent
from selfmod.core.errors import Rejected
from selfmod.testing import FakeClock, ScriptedModel
from tests.support.agents import finish, until
from tests.support.history import multiply

_ROWS_READ = (
    "SELECT sum(seq_tup_read + idx_tup_fetch) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) "
    "FROM pg_stat_user_tables"
)


@contextmanager
def effort(database):
    """Gives a list that gets SQLite's number of instructions, in tens, or that of the rows which PostgreSQL read."""

    def rows_read():
        with database.read() as connection:
            connection.exec_driver_sql("SELECT pg_stat_force_next_flush()")
            return int(connection.exec_driver_sql(_ROWS_READ).scalar())

    total = []
    if database.shared:
        before = rows_read()
        yield total
        total.append(rows_read() - before)
    else:
        ticks = []
        with database.read() as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: ticks.append(1), 10)
        yield total
        total.append(len(ticks))


async def test_nothing_reads_the_finished_runs_again(agent, home):
    model = ScriptedModel(
        otherwise=lambda request: Rejected("No.") if "bad" in request.messages[-1].text else "Done."
    )
    hourly = {"type": "cron", "id": "hook", "cron_expression": "0 * * * *"}
    process = await agent(model=model, clock=(clock := FakeClock()), triggers=[hourly])
    runs = process._toolbox.services.records.runs

    async def fire(text):
        return await finish(process, await process.inject(TriggerEvent("hook", "manual", text)))

    async def a_bit_of_everything():
        with effort(runs._database) as total:
            await process.ask("Hi")
            last = await fire("good")
            clock.advance(hours=1)
            await until(lambda: runs.newest(1)[0].id != last.id and runs.newest(1)[0].status == "done")
            (
                process.status(),
                process.runs(),
                process.set_aside(5),
                process.unfinished(),
                await process.prune(30),
            )
            runs.users(), runs.openers("default", 5), runs.in_conversation("default", "trigger:hook", 5)
            (
                runs.latest("default", "reflection", 5),
                process._toolbox.services.records.approvals.of_runs([last.id]),
            )
        return total[0]

    originals = [await process.ask("Hi"), await fire("good"), await fire("bad")]
    for run in originals:
        multiply(home, run, 1000)
    few = await a_bit_of_everything()
    for run in (await process.ask("Hi"), await fire("good"), await fire("bad")):
        multiply(home, run, 5000)
    assert await a_bit_of_everything() < 1.5 * few

import asyncio

from selfmod.sandbox.worker_slots import WorkerSlots


class Crowd:
    def __init__(self, size):
        self.slots, self.inside, self.tasks = WorkerSlots(size), [], []

    async def _hold(self, name):
        async with self.slots.take(*name.split("/")):
            self.inside.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.inside.remove(name)

    async def arrive(self, *names):
        self.tasks += [asyncio.create_task(self._hold(name)) for name in names]
        await self.leave()

    async def leave(self, *numbers):
        for number in numbers:
            self.tasks[number].cancel()
        for _ in range(5):
            await asyncio.sleep(0)


async def test_neither_a_user_nor_an_agent_can_take_every_slot():
    crowd = Crowd(2)
    await crowd.arrive("a/hog", "a/hog", "a/hog", "a/ann", "a/bob", "b/cy", "c/di")
    assert crowd.inside == ["a/hog", "a/hog", "a/ann", "b/cy"]
    await crowd.leave(0)
    assert crowd.inside[-1] == "c/di"
    await crowd.leave(*range(7))


async def test_a_cancelled_wait_costs_no_slot():
    crowd = Crowd(1)
    await crowd.arrive(*["a/u"] * 4)
    await crowd.leave(0, 1)
    crowd.tasks[2].cancel()
    await asyncio.sleep(0)  # The last has been given the slot, and has not yet woken.
    await crowd.leave(3)
    await crowd.arrive("a/u", "a/u")
    assert crowd.inside == ["a/u"]
    await crowd.leave(4, 5)

from typing import get_args

import selfmod


async def test_the_events_can_be_imported_from_their_module(agent):
    from selfmod.events import Event, Text

    assert Text("Hello.") in [event async for event in (await agent("Hello.")).stream("Hi")]
    assert {kind.__name__ for kind in get_args(Event)} == set(selfmod.events.__all__) - {"Event"}

import logging

from selfmod.testing import Reply, call
from tests.support.agents import all_that_is_stored, constant, declaring, install
from tests.support.site import Site

VALUE = "tok-4f9c/81d2+e7"
WHOAMI = """
    import requests
    def whoami(url: str, token: str, fail: bool = False):
        echoed = requests.get(url, headers={"Authorization": f"Bearer {token}"}).text
        print(echoed)
        if fail:
            raise RuntimeError(echoed)
        return echoed
"""


async def test_a_secret_reaches_its_host_and_nothing_else(agent, home, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    (folder := tmp_path / "data").mkdir()
    (folder / ".env").write_text(f"TOKEN={VALUE}")

    def leaky(fail: bool):
        if fail:
            raise RuntimeError(f"Bad token {VALUE}")
        return {"token": VALUE}

    def echo(request):
        return 200, {"X-Seen": request.headers["Authorization"]}, request.headers["Authorization"]

    def use_the_handle(request):
        token = request.messages[-1].text
        return [
            call("whoami", url=site.url, token=token),
            call("whoami", url=site.url, token=token, fail=True),
            call("whoami", url=other.url, token=token),
            call("leaky", fail=False),
            call("leaky", fail=True),
            call("read_file", path=".env"),
            call("create_tool", python_code=constant("pasted", VALUE)),
        ]

    with Site({"/": echo}) as site, Site({"/": echo}) as other:
        hosts = [site.host, other.host]
        process = await agent(
            call("get_secret", name="TOKEN"),
            use_the_handle,
            Reply(f"It is {VALUE}.", native=f"Thinking of {VALUE}"),
            instructions=f"The token is {VALUE}.",
            tools=[leaky],
            grants={"hosts": hosts, "read": [folder]},
            secrets={"TOKEN": {"value": VALUE, "hosts": [site.host]}},
        )
        await install(process, declaring(WHOAMI, hosts=hosts))
        seen = [event async for event in process.stream(f"Use {VALUE}")]
    assert [request.headers["Authorization"] for request in site.requests] == [f"Bearer {VALUE}"] * 2
    assert other.requests == []

    results = process.config.model.requests[-1].messages[-7:]
    assert [result.ok for result in results] == [True, False, False, True, False, True, False]
    assert results[0].text == "Bearer [secret TOKEN]"
    assert "holds the secret TOKEN" in results[-1].text
    assert seen[-1].run.answer == "It is [secret TOKEN]."
    await process.rollback(reason=f"It leaked {VALUE}")

    stored = all_that_is_stored(home)
    assert b"[secret TOKEN]" in stored
    everything = repr([process.config.model.requests, seen, process.config.secrets, caplog.text, stored])
    assert VALUE not in everything

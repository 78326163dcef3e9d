"""A feature that is defined here alone gets all that the built-in ones do."""

from typing import Annotated

import pytest

from selfmod import Refusal
from selfmod.evolve import export_tree, import_tree
from selfmod.features import registry
from selfmod.features.base import Caller, Feature
from selfmod.features.meta_tool import meta_tool, says
from selfmod.testing import call, last_text
from tests.support.agents import all_that_is_stored, edit, offered


class Recipes(Feature):
    """`recipes/NAME.txt` is everyone's, and `recipes/USER/NAME.txt` one user's."""

    folders = {"recipes": ".txt"}  # noqa: RUF012

    def owner(self, path, text):
        return path.split("/")[1] if path.count("/") > 1 else None

    def enforce(self, change):
        for path, text in change.patch.edits.items():
            if self.holds(path) and text and "salt" not in text:
                raise Refusal("a recipe needs salt.")

    def prompt(self, user):
        return [f"Recipe: {text}" for text in self.readable(user).values()]

    @meta_tool("changes")
    async def save_recipe(
        self, caller: Caller, name: str, text: Annotated[str, says("The steps.", 99)] = "salt"
    ) -> str:
        """Keep a recipe."""
        folder = "" if caller.user == "default" else f"{caller.user}/"
        await caller.submit({f"recipes/{folder}{name}.txt": text}, "Save a recipe")
        return "Saved."


@pytest.fixture(autouse=True)
def recipes():
    before = list(registry.FEATURES)
    registry.register(Recipes)
    yield
    registry.FEATURES[:] = before


async def save(process, name, text, user="default"):
    return await process.call("save_recipe", {"name": name, "text": text}, user=user)


async def listed(process, user):
    return (await process.call("read_source", {"path": "recipes"}, user=user)).text.split("\n")


async def test_its_meta_tool_is_offered_with_the_schema_of_its_signature(agent):
    process = await agent(call("save_recipe", name="soup"), last_text)
    assert (await process.ask("Go")).answer == "Saved."
    first, second = process.config.model.requests
    spec = first.tools[offered(first).index("save_recipe")]
    assert (spec.description, spec.parameters["required"]) == ("Keep a recipe.", ["name"])
    assert spec.parameters["properties"]["text"] == {
        "type": "string",
        "description": "The steps.",
        "maxLength": 99,
    }
    assert ("Recipe:" in first.system, "Recipe: salt" in second.system) == (False, True)


async def test_it_is_gated(agent):
    process = await agent(secrets={"KEY": {"value": "long-secret-value"}})
    assert "needs salt" in (await save(process, "soup", "water")).text
    assert "needs salt" in (await edit(process, "", "water", "recipes/soup.txt")).text
    assert "holds the secret" in (await save(process, "soup", "salt long-secret-value")).text
    assert "another user's" in (await edit(process, "", "salt", "recipes/ada/soup.txt")).text
    for_all = {"path": "recipes/soup.txt", "old_text": "", "new_text": "salt", "reason": "For all"}
    assert "waits for approval" in (await process.call("edit_source", for_all, user="ada")).text
    assert (process.log(), len(process.pending())) == ([], 1)
    assert "strict mode" in (await save(await agent(execution_mode="strict"), "soup", "salt")).text


async def test_it_is_listed_exported_imported_reverted_and_erased(agent, home, tmp_path):
    process = await agent()
    await save(process, "soup", "salt\n")
    await save(process, "zqname", "salt zqtext", user="ada")
    assert await listed(process, "ada") == ["recipes/ada/zqname.txt", "recipes/soup.txt"]
    assert await listed(process, "bob") == ["recipes/soup.txt"]

    export = export_tree(process, tmp_path / "out")
    assert (export.paths, export.private) == (["recipes/soup.txt"], 1)
    assert (await import_tree(await agent(name="other"), tmp_path / "out")).paths == ("recipes/soup.txt",)

    await process.revert(1)
    assert await listed(process, "ada") == ["recipes/ada/zqname.txt"]
    await process.erase_user("ada")
    assert b"zq" not in all_that_is_stored(home)


async def test_the_files_of_a_feature_that_is_gone_are_shown_to_nobody_and_still_erased(
    agent, home, tmp_path
):
    await save(await agent(), "zqname", "salt zqtext", user="ada")
    registry.FEATURES.remove(Recipes)
    process = await agent()
    assert ("zq" in (await listed(process, "ada"))[0], export_tree(process, tmp_path / "out").paths) == (
        False,
        [],
    )
    await process.erase_user("ada")
    assert b"zq" not in all_that_is_stored(home)


def test_a_feature_that_does_not_say_who_owns_its_files_is_refused():
    with pytest.raises(TypeError, match="must say who owns"):
        registry.register(type("Notes", (Feature,), {"files": ("notes.txt",)}))


def test_a_feature_cannot_take_the_folder_of_another():
    with pytest.raises(TypeError, match="claims recipes"):
        registry.register(type("Again", (Recipes,), {}))

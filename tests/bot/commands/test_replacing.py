"""A command that replaces or deletes a saved item shows what was there."""

from samplecord.bot.chat.caller import Rank


async def test_an_import_says_which_preset_it_replaces(you, tmp_path):
    (tmp_path / "new.json").write_text('{"pipeline": "min_p(0.2)"}')
    await you.command("/pipeline set top_k(3)")
    await you.command("/preset save mine")
    said = await you.command("/preset import new.json mine")
    assert "It replaces:" in said and "top_k(3)" in said
    assert "It replaces:" not in await you.command("/preset import new.json mine")


async def test_imports_count_as_requests(visitor, configure, tmp_path):
    (tmp_path / "new.json").write_text('{"pipeline": "min_p(0.2)"}')
    configure(requests_per_minute=1)
    await visitor(1, Rank.MANAGER).command("/preset import new.json")
    assert "limit of 1 requests" in await visitor(1).refusal("Hi")


async def test_a_persona_that_is_replaced_or_deleted_is_shown(you):
    await you.command("/pipeline set top_k(3)")
    await you.command("/persona save pirate Say arr.")
    await you.command("/pipeline set top_k(4)")
    said = await you.command("/persona save pirate Say ahoy.")
    assert "Say arr." in said and "top_k(3)" in said
    said = await you.command("/persona delete pirate")
    assert "Say ahoy." in said and "top_k(4)" in said

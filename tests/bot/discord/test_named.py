"""Files, secrets and the list of steps, within Discord's limits."""

from samplecord.strategies.steps import BUILT_IN_STEPS


async def test_a_file_comes_in_and_goes_out_as_an_attachment(world, bot):
    await world.slash(world.ana, world.general, "file upload", file=("Slop.txt", b"delve\r\n"))
    await world.slash(world.ana, world.random, "pipeline add", step="ban_phrases(@slop)")
    await world.ask(world.ben, world.random, "Hello")
    assert bot.backend.requests[-1].files == (("slop", "delve\n"),)
    (file,) = (await world.slash(world.ana, world.general, "file delete", name="slop")).files
    assert (file.name, file.data) == ("slop.txt", b"delve\n")


async def test_only_the_caller_sees_what_secret_answers(world, bot):
    for user, start in [(world.ana, "Saved"), (world.ana, "exists"), (world.ben, "You need")]:
        sent = await world.slash(user, world.general, "secret set", name="key", value="hunter2")
        assert sent.private and start in sent.text and "hunter2" not in sent.text


async def test_strategies_lists_every_step_without_a_file(world, bot):
    sent = await world.slash(world.ana, world.general, "strategies")
    assert not sent.files
    assert all(f"\n{kind.name}" in sent.text for kind in BUILT_IN_STEPS)


async def test_every_step_is_offered_once_its_name_is_begun(world, bot):
    assert len(await world.complete(world.ana, world.general, "pipeline add", "step")) == 25
    for kind in BUILT_IN_STEPS:
        offered = await world.complete(
            world.ana, world.general, "pipeline add", "step", step=kind.name[:2]
        )
        assert kind.name in [value.partition("(")[0] for value in offered]


async def test_a_completions_label_with_quotes_can_be_submitted_whole(world, bot):
    label = 'choice(["yes", "no"]): Allow only an answer that is exactly one of the options.'
    sent = await world.slash(world.ana, world.general, "pipeline add", step=label)
    assert "Added choice" in sent.text

"""The pipeline's panel, with plugins, presets and Discord."""

import re

from playwright.async_api import expect

from support.plugins import write_plugin
from support.scripted import Borrowed, running_app
from support.web import serving


async def test_the_cards_and_the_text_follow_each_other(playground):
    await playground.use("temperature(0.5) -> top_p(0.8)")
    await expect(playground.steps).to_have_text(["temperature", "top_p", "multinomial"])
    await playground.button("Add a step").click()
    await playground.page.keyboard.type("top k")
    await playground.page.keyboard.press("Enter")
    await playground.field("top_k k, exactly").fill("500")
    await playground.page.keyboard.press("Enter")
    await expect(playground.field("top_k k")).to_have_value("500")

    await playground.page.get_by_label("Move top_p:").drag_to(playground.steps.first)
    dragged = "top_p(0.8) -> temperature(0.5) -> top_k(500) -> multinomial"
    await expect(playground.text).to_have_value(dragged)
    await playground.field("Use temperature").uncheck()
    await playground.button("Remove top_k").click()
    await expect(playground.text).to_have_value("top_p(0.8) -> multinomial")

    await playground.button("Undo the last change to the pipeline").click()
    await expect(playground.text).to_have_value("top_p(0.8) -> top_k(500) -> multinomial")
    await playground.page.reload()
    await playground.field("Use temperature").check()
    await expect(playground.text).to_have_value(dragged)


async def test_a_mistake_is_named_and_what_was_typed_stays(playground):
    notes = playground.page.locator("#pipeline-notes")
    await playground.use("top_kk(3)")
    await expect(notes).to_contain_text("Did you mean top_k?")
    await expect(playground.text).to_have_value("top_kk(3)")
    await expect(playground.button("Send")).to_be_disabled()
    await playground.field("top_p p, exactly").fill("7")
    await playground.page.keyboard.press("Enter")
    await expect(notes).to_have_text("top_p: p must be a number from 0 to 1, not 7.")
    await playground.field("top_p p").fill("0.5")
    await expect(playground.button("Send")).to_be_enabled()


async def test_saving_a_plugin_shows_its_controls_its_effect_and_its_errors(
    tmp_path, worker, registry, visit
):
    file = write_plugin(tmp_path / "plugins" / "cutoff.py")
    keys = {"plugins_dir": file.parent, "pipeline": "cutoff(0.0)", "max_tokens": 4}
    async with running_app(tmp_path, Borrowed(worker), **keys) as app, serving(app) as client:
        await worker.use_plugins(app.chat.plugins.catalog.sources)
        playground = await visit(f"{client.url}/#key={client.key}")
        await expect(playground.field("cutoff floor")).to_have_attribute("max", "1")
        await playground.send("Hello")
        heading = playground.page.get_by_role("columnheader", name="cutoff")
        await expect(heading).to_contain_text("49,152 left")

        write_plugin(file, "keep(candidates.probs >= self.floor)", "top(3)")
        await expect(heading).to_contain_text("3 left")
        write_plugin(file, "name = ", "name = = ")
        await expect(playground.notices).to_contain_text(re.compile(r"cutoff\.py.*Syntax.*line 6"))
        write_plugin(file, "le=1,", "le=0.1,")
        await expect(playground.field("cutoff floor")).to_have_attribute("max", "0.1")
        await expect(playground.notices).to_be_empty()
    await worker.use_plugins(registry.sources)


async def test_a_saved_preset_can_be_loaded_again(playground):
    await playground.use("min_p(0.2)")
    await playground.button("Save as preset").click()
    await playground.field("Name").fill("mine")
    await playground.button("Save").click()
    await expect(playground.page.get_by_role("dialog")).to_contain_text("Saved the preset mine")
    await playground.page.keyboard.press("Escape")
    for preset, first in (("creative", "dry"), ("mine", "min_p")):
        await playground.field("Load a preset").select_option(preset)
        await expect(playground.steps.first).to_have_text(first)

    await playground.button("Send to Discord").click()
    dialog = playground.page.get_by_role("dialog")
    await expect(dialog).to_contain_text(re.compile(r"/pipeline set min_p\(0.2\).*web_port"))


async def test_inside_the_bot_a_pipeline_goes_to_a_channel(world, bot, visit):
    async with serving(bot.app, channels=bot.discord.channels) as client:
        playground = await visit(f"{client.url}/#key={client.key}")
        await playground.use("min_p(0.2)")
        await playground.button("Send to Discord").click()
        await playground.field("Channel").select_option(label="#random")
        dialog = playground.page.get_by_role("dialog")
        await dialog.get_by_role("button", name="Send").click()
        await expect(dialog).to_contain_text("The pipeline is now")
    await world.ask(world.ben, world.random, "Hello")
    assert bot.backend.requests[-1].pipeline == "min_p(0.2) -> multinomial"

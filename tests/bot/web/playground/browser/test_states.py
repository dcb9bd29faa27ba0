"""The key, failures and a lost server; and the keyboard, a phone and the dark."""

import re
from urllib.parse import urlsplit

from playwright.async_api import expect

from support.web import serving


async def test_it_asks_for_the_key_and_keeps_it_out_of_the_address(client, visit):
    playground = await visit(client.url)
    page = playground.page
    await expect(page.get_by_role("heading")).to_have_text("The playground needs its key")
    await playground.field("Key").fill("wrong ключ")
    await playground.button("Open").click()
    await expect(page.get_by_role("heading")).to_contain_text("did not accept")
    await page.goto(f"{client.url}/#key={client.key}")
    await expect(page.get_by_text("See how a model picks each word")).to_be_visible()
    assert page.url == f"{client.url}/"


async def test_it_waits_for_a_lost_server_and_loses_nothing(playground, app, client):
    await playground.send("Hello")
    pieces = await playground.pieces()
    await client.stop_server()
    await expect(playground.notices).to_contain_text("Start it again")
    await expect(playground.button("Send")).to_be_disabled()
    await playground.field("top_k k").fill("7")
    await expect(playground.page.locator("#pipeline-notes")).to_contain_text("connection")
    await expect(playground.page.get_by_placeholder("Waiting for the server")).to_be_visible()
    async with serving(app, port=urlsplit(client.url).port) as again:
        await playground.field("Key").fill(f"{again.url}/#key={again.key}")
        await playground.button("Open").click()
        await expect(playground.notices).to_be_empty()
        await expect(playground.tokens).to_have_text(pieces)
        await expect(playground.text).to_have_value(re.compile(r"top_k\(7\)"))
        await playground.field("top_k k").fill("1")
        await expect(playground.page.locator(".change")).to_contain_text("our changes")


async def test_a_failed_reply_names_the_step_and_can_be_tried_again(playground):
    await playground.use('misbehave("raise")')
    await playground.send("Hello")
    await expect(playground.reply.get_by_role("alert")).to_contain_text(
        "misbehave failed: KeyError"
    )
    await playground.field("Use misbehave").uncheck()
    await playground.writing(playground.button("Try again").click())
    await expect(playground.reply).to_have_attribute("data-status", "finished")


async def test_the_keyboard_alone_reaches_a_branch_and_moves_a_step(playground):
    page, keys = playground.page, playground.page.keyboard

    async def tab_to(target, key="Tab"):
        for _ in range(60):
            if await target.evaluate("element => element === document.activeElement"):
                return
            await keys.press(key)
        raise AssertionError(f"{key} does not reach {target}")

    await tab_to(playground.field("Message"), "Shift+Tab")
    await keys.type("Tell me about a cat.")
    await playground.writing(keys.press("Enter"))
    await tab_to(page.get_by_role("listbox"), "Shift+Tab")
    for key in ("Home", "ArrowRight", "ArrowRight"):
        await keys.press(key)
    await expect(page.locator("#inspector h2")).to_contain_text("Token 3 ")
    await keys.press("Enter")
    await keys.press("ArrowDown")
    await playground.writing(keys.press("Enter"))
    await expect(playground.nodes.last).to_contain_text("from token 3")
    await expect(page.get_by_role("listbox")).to_be_focused()

    await tab_to(page.get_by_label("Move temperature:"))
    for _ in range(2):
        await keys.press("ArrowDown")
    await expect(playground.steps.nth(2)).to_have_text("temperature")
    await tab_to(playground.field("temperature value"))
    await keys.press("ArrowRight")
    await expect(playground.field("temperature value, exactly")).to_have_value("0.71")


async def test_on_a_dark_phone_everything_fits_and_the_bars_stay_beside_the_sliders(client, visit):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    playground = await visit(f"{client.url}/#key={client.key}", color_scheme="dark", **phone)
    page = playground.page
    await playground.send("Tell me about a cat.")
    for pane in ("Branches", "Reply", "Pipeline"):
        await playground.button(pane).tap()
        await expect(playground.button(pane)).to_have_attribute("aria-pressed", "true")
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await playground.field("temperature value").fill("2")
    await expect(playground.button("With your changes")).to_be_in_viewport(ratio=1)
    await expect(playground.button("Close the token")).to_be_in_viewport(ratio=1)
    await expect(playground.field("temperature value")).to_be_in_viewport(ratio=1)
    await expect(playground.candidates.first.locator("td").last).to_be_in_viewport(ratio=0.9)
    await expect(page.locator("body")).to_have_css("background-color", "rgb(23, 25, 30)")

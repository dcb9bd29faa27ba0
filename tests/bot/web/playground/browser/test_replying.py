"""Writing, explaining, branching, comparing and exporting a reply."""

from playwright.async_api import expect

from support.terminal import Typist

QUESTION = "Tell me about a cat."
MARKUP = '</title></style><img src=x onerror="alert(1)"><script>alert(2)</script>'


async def test_a_chat_has_the_terminals_tokens_and_the_figures_of_explain(playground, app):
    you = Typist(app)
    await you.command("/setseed 7")
    for message in (QUESTION, "And a dog?"):
        await playground.send(message)
        said = await you.line(message)
        pieces = await playground.pieces()
        assert len(pieces) == len(said["token_ids"])
        assert "".join(pieces).replace("↵", "").startswith(said["text"])
    await expect(playground.page.get_by_text("the most contested", exact=True)).to_be_visible()
    for index in (0, 5):
        await playground.tokens.nth(index).click()
        await expect(playground.page.locator("#inspector h2")).to_contain_text(
            f"Token {index + 1} "
        )
        assert await playground.table() == await you.explained(index)


async def test_a_slider_moves_the_bars_and_foretells_the_change_with_no_new_reply(playground, app):
    await playground.send(QUESTION)
    written, table = await playground.pieces(), await playground.table()
    await playground.field("temperature value").fill("2.5")
    await expect(playground.page.locator(".change")).to_contain_text("would be")
    changed = await playground.page.locator(".token.changes").get_attribute("data-index")
    assert await playground.table() != table and await playground.pieces() == written
    await expect(playground.nodes).to_have_count(2)

    await playground.tokens.nth(int(changed)).click()
    await expect(playground.page.locator("#inspector h2")).to_contain_text(
        f" {int(changed) + 1} of"
    )
    await expect(playground.decision).to_contain_text("Now")
    foretold = await playground.page.locator("tr[data-mark=drawn] > *").all_text_contents()
    await playground.writing(playground.button("Write it again").click())
    pairs = zip(written, await playground.pieces(), strict=False)
    assert [old == new for old, new in pairs].index(False) == int(changed)
    await expect(playground.page.locator("tr[data-mark=drawn] > *")).to_have_text(foretold)


async def test_branches_form_a_tree_that_survives_a_reload(playground):
    await playground.button("Raw text").click()
    await playground.send("Once upon a time there was a")
    first = await playground.pieces()
    await playground.tokens.nth(2).click()
    await expect(playground.page.locator("#inspector h2")).to_contain_text("Token 3 ")
    other = playground.page.locator("tbody tr:not([data-mark])").first
    label = await other.locator("bdi").text_content()
    await playground.writing(other.click())
    second = await playground.pieces()
    assert second[:3] == [*first[:2], label.replace("␣", " ")]

    await playground.tokens.nth(0).click()
    await playground.field("Your own text").press_sequentially("blue")
    await playground.writing(playground.page.keyboard.press("Enter"))
    await expect(playground.decision).to_contain_text("You chose “blue”")
    third = await playground.pieces()

    await playground.page.reload()
    await expect(playground.tokens).to_have_text(third)
    await expect(playground.page.locator("#tree .fork .fork")).to_contain_text("from token 1")
    await playground.nodes.nth(1).click()
    await expect(playground.tokens).to_have_text(first)

    playground.page.once("dialog", lambda dialog: dialog.accept())
    await playground.nodes.nth(2).press("Delete")
    await expect(playground.nodes).to_have_count(2)


async def test_a_reply_streams_in_and_can_be_stopped_and_go_on(playground, app):
    await playground.use("slow(0.2) -> greedy")
    await playground.field("Most tokens").fill("400")
    await playground.field("Message").fill(QUESTION)
    await playground.button("Send").click()
    await expect(playground.tokens.nth(1)).to_be_visible()
    await playground.button("Stop").click()
    await expect(playground.reply).to_contain_text("It was stopped.")
    begun = await playground.pieces()
    await playground.field("Most tokens").fill("2")
    await playground.writing(playground.button("Go on").click())
    assert (await playground.pieces())[:-2] == begun


async def test_text_that_a_step_took_back_is_struck_out_where_it_stood(playground):
    await playground.button("Raw text").click()
    await playground.use('ban_phrases(["four"]) -> greedy')
    await playground.send("one, two, three")
    await expect(playground.reply.locator("del").first).to_have_text(" four")
    assert (await playground.reply.inner_text()).startswith("one, two, three, four")
    assert "four" not in "".join(await playground.pieces())


async def test_two_pipelines_answer_one_prompt_from_one_seed(playground, app):
    await playground.send(QUESTION)
    await playground.writing(playground.button("Compare").click())
    you = Typist(app)
    await you.command("/setseed 7")
    await you.command("/preset use creative")
    text = (await you.say(QUESTION)).replace("\n", "")
    columns = playground.page.locator(".column")
    a, b = [await columns.nth(n).get_by_role("option").all_text_contents() for n in (0, 1)]
    assert "".join(b).replace("↵\n", "").startswith(text)
    parting = [ours == theirs for ours, theirs in zip(a, b, strict=False)].index(False)
    await expect(playground.page.locator(".verdict")).to_have_text(
        f"Both have seed 7. B parts from A at token {parting + 1}."
    )
    await columns.nth(1).get_by_role("option").first.click()
    await expect(playground.steps.first).to_have_text("dry")


async def test_markup_stays_text_on_the_page_and_in_the_exported_file(playground, visit, tmp_path):
    await playground.field("Most tokens").fill("60")
    await playground.use("say('<b>bold</b><img src=x>')")
    await playground.send(MARKUP)
    await playground.tokens.nth(1).click()
    await expect(playground.page.locator("#inspector h2")).to_contain_text("Token 2 ")
    table = await playground.table()
    async with playground.page.expect_download() as download:
        await playground.button("Export").click()
    await (await download.value).save_as(tmp_path / "reply.html")
    exported = await visit((tmp_path / "reply.html").as_uri())

    for page in (playground.page, exported.page):
        await expect(page.locator("main")).to_contain_text(MARKUP)
        await expect(page.locator("main .tokens")).to_contain_text("<b>bold</b><img src=x>")
        await expect(page.locator("body script, img[src=x], main b")).to_have_count(0)
    assert await exported.page.title() == MARKUP
    await exported.page.locator("a.token").nth(1).click()
    assert await exported.table("section:visible") == table

"""The page in a Chinese browser, with what a Chinese keyboard types."""

import re

from playwright.async_api import expect

CHINESE = re.compile("[一-鿿]")


async def test_a_chinese_browser_gets_chinese_and_may_type_full_width_numbers(client, visit):
    playground = await visit(f"{client.url}/#key={client.key}", locale="zh-CN")
    page = playground.page
    await expect(page).to_have_title("samplecord 试验场")
    await expect(page.locator("[data-step=top_k] .about")).to_contain_text(CHINESE)
    await playground.field("文本形式").fill("temperature（１） －＞ top_k（５）")
    await expect(playground.steps).to_have_text(["temperature", "top_k", "multinomial"])
    await playground.field("种子").fill("７")
    await playground.field("最大 token 数").fill("４")
    await playground.field("temperature value 的精确值").fill("０。８")
    await page.keyboard.press("Enter")
    await expect(playground.field("文本形式")).to_have_value(re.compile(r"^temperature\(0\.8\)"))
    await playground.send("Tell me about a cat.")
    await expect(playground.tokens).to_have_count(4)
    await expect(playground.reply).to_contain_text("种子 7")

    await playground.tokens.first.click()
    await expect(page.locator("#inspector h2")).to_have_text("第 1/4 个 token")
    await expect(playground.decision).to_contain_text(CHINESE)
    await playground.field("你自己的文字").fill("猫咪")
    await playground.writing(page.keyboard.press("Enter"))
    assert "".join(await playground.pieces()).startswith("猫咪")

    await playground.field("文本形式").fill('misbehave("raise")')
    await playground.send("Hello")
    await expect(playground.reply.get_by_role("alert")).to_contain_text("步骤 misbehave")

"""The delay from moving a slider in the playground to the page following, in a real browser."""

import statistics

from playwright.async_api import Page, expect

from ..browser import chromium
from ..served import served
from .case import Case
from .workload import PIPELINE, Figures

# The last two learn from each draw, so they must follow the whole reply up to the token.
PIPELINES = {
    "default": PIPELINE,
    "mirostat": "temperature(0.7) -> mirostat(5.0)",
    "adaptive_p": "temperature(0.7) -> min_p(0.05) -> adaptive_p(0.5)",
}
_REPLY_TOKENS = 200
_MOVES = 20
_PATIENCE_MILLISECONDS = 120_000
# Sets `delays` to the milliseconds from the next key to the frames that show its two results.
_WATCH = """() => {
  const pressed = new Promise((resolve) => {
    addEventListener("keydown", (event) => resolve(event.timeStamp), { once: true });
  });
  const shown = (selector) => new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      // The page changes within a frame, so this runs once that frame has been drawn.
      setTimeout(async () => resolve(performance.now() - (await pressed)));
    });
    observer.observe(document.querySelector(selector), { childList: true });
  });
  window.delays = Promise.all([shown(".table-scroller"), shown(".change")]);
}"""


async def slider(case: Case) -> Figures:
    figures: Figures = {}
    async with served(case.model) as (_, address), chromium() as browser:
        for name, pipeline in PIPELINES.items():
            async with await browser.new_page(viewport={"width": 1400, "height": 900}) as page:
                page.set_default_timeout(_PATIENCE_MILLISECONDS)
                await page.goto(f"{address.url}/#key={address.key}")
                await _write(page, pipeline)
                bars, marks = zip(*[await _move(page) for _ in range(_MOVES)], strict=True)
            figures[f"{name} bars"] = statistics.median(bars)
            figures[f"{name} slowest"] = max(bars)
            figures[f"{name} mark"] = statistics.median(marks)
    return figures


async def _write(page: Page, pipeline: str) -> None:
    """Have a reply of the full length written, and open its last token."""
    await page.get_by_label("As text").fill(pipeline)
    await page.get_by_label("Most tokens").fill(str(_REPLY_TOKENS))
    await page.get_by_role("button", name="Raw text").click()
    await page.get_by_label("Text to continue").fill("Chapter 1\n\nThe fox had never seen the sea.")
    tokens = page.locator(".reply[data-status=finished]").get_by_role("option")
    for seed in range(10):
        await page.get_by_role("button", name="New", exact=True).click()
        await page.get_by_label("Seed", exact=True).fill(str(seed))
        await page.get_by_role("button", name="Continue").click()
        await tokens.first.wait_for()
        if await tokens.count() == _REPLY_TOKENS:
            await tokens.last.click()
            await expect(page.locator("#inspector h2")).to_contain_text(f"Token {_REPLY_TOKENS} ")
            return
    raise RuntimeError(f"With {pipeline}, every reply ended early.")


async def _move(page: Page) -> list[float]:
    """Move to a value that the server has not seen, so that it must parse the pipeline too."""
    await page.evaluate(_WATCH)
    await page.get_by_label("temperature value", exact=True).press("ArrowRight")
    delays = await page.evaluate("delays")
    # An error would also have changed the page.
    await expect(page.locator(".change")).to_contain_text("our changes")
    await expect(page.locator("#decision strong")).to_have_count(0)
    return delays

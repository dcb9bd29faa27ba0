"""The playground's page in a browser, used by its labels and roles as a person would."""

from playwright.async_api import expect

# Only a hung test takes this long.
PATIENCE_MILLISECONDS = 60_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)


class Playground:
    def __init__(self, page):
        self.page = page
        self.reply = page.locator(".reply").last
        self.tokens = self.reply.get_by_role("option")
        self.decision = page.locator("#decision")
        self.candidates = page.locator("#inspector tbody tr")
        self.text = page.get_by_label("As text")
        self.steps = page.locator("#steps h3")
        self.nodes = page.locator("#tree .node")
        self.notices = page.locator("#notices")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    async def use(self, pipeline):
        """Type pipeline text, and wait until it has been read."""
        async with self.page.expect_response("**/playground/pipeline"):
            await self.text.fill(pipeline)
        await self.text.blur()

    async def send(self, message):
        await self.page.locator("#message").fill(message)
        await self.writing(self.page.locator("#send").click())

    async def writing(self, action):
        """Do what starts a reply, and wait for its end."""
        before = await self.nodes.count()
        await action
        await expect(self.nodes).not_to_have_count(before)
        await expect(self.page.locator(".reply[data-status=writing]")).to_have_count(0)

    async def pieces(self):
        return await self.tokens.all_text_contents()

    async def table(self, within="#inspector"):
        """Each candidate's label and figures."""
        rows = await self.page.locator(f"{within} tbody tr").evaluate_all(
            "rows => rows.map(r => [...r.querySelectorAll('bdi, .bar')].map(c => c.textContent))"
        )
        return [(label, figures) for label, *figures in rows]

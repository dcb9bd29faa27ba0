import asyncio

from samplecord.bot.web.services import Services
from samplecord.model.events import Finished
from support.replies import eventually, request
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


async def test_the_web_has_the_presets_of_the_terminal(app, you):
    await you.command("/pipeline set top_k(7)")
    await you.command("/preset save seven")
    services = Services(app.chat, app.commands, app.generator)
    assert (await services.pipeline("Seven")).text == "top_k(7) -> multinomial"


async def test_a_flood_from_the_web_waits_and_leaves_the_chat_room_in_the_queue(tmp_path, registry):
    hold = asyncio.Event()
    backend = ScriptedBackend(lambda _: [hold, "Done"], max_concurrent=1)
    async with running_app(tmp_path, backend, registry=registry, queue_size=4) as app:
        services = Services(app.chat, app.commands, app.generator)

        async def last_event():
            return [event async for event in services.generate(request())][-1]

        flood = asyncio.gather(*(last_event() for _ in range(10)))
        await eventually(lambda: backend.requests)
        chat = asyncio.create_task(Typist(app).say("Hello"))
        await eventually(lambda: app.generator.queue.waiting == 2)
        hold.set()
        assert all(isinstance(event, Finished) for event in await flood)
        await chat
    assert [asked.messages[-1].text for asked in backend.requests].index("Hello") == 1

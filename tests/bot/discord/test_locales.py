"""One bot answers each person in their own language."""

import asyncio

from support.discord_server import until


def registered(world, name):
    return next(command for command in world.state.commands if command["name"] == name)


async def test_descriptions_and_menus_are_localised_and_names_are_not(world, bot):
    ask, preset = registered(world, "ask"), registered(world, "preset")
    assert ask["description_localizations"] == {"zh-CN": "向模型提问"}
    assert ask["options"][0]["description_localizations"] == {"zh-CN": "要说的话"}
    assert preset["description_localizations"] == {"zh-CN": "preset 相关命令"}
    assert all(member["description_localizations"]["zh-CN"] for member in preset["options"])
    assert not ask.get("name_localizations") and not ask["options"][0].get("name_localizations")
    assert registered(world, "Explain")["name_localizations"] == {"zh-CN": "解释"}


async def test_a_command_is_answered_in_the_locale_of_whoever_gave_it(world, bot):
    world.ben.locale = "zh-CN"
    english, chinese = await asyncio.gather(
        world.slash(world.ana, world.general, "stop"), world.slash(world.ben, world.general, "stop")
    )
    assert "There is nothing to stop." in english.text
    assert "没有正在生成的回复。" in chinese.text


async def test_completion_is_in_the_locale_and_its_values_are_not(world, bot):
    world.ana.locale = "zh-CN"
    values = await world.complete(world.ana, world.general, "pipeline add", "step", step="最高的 k")
    assert values == ["top_k(50)"]
    label = "top_k(5): 保留概率最高的 k 个 token。"
    added = await world.slash(world.ana, world.general, "pipeline add", step=label)
    assert "已添加 top_k。" in added.text


async def test_a_message_follows_its_authors_last_command_or_else_the_server(world, bot):
    guild = world.add_guild("中文", locale="zh-CN")
    channel, person = world.add_channel("大厅", guild), world.add_member("Lin", guild=guild)
    await world.ask(person, channel, "你好")
    assert channel.from_bot[-1].buttons == ["重新生成", "解释"]
    await world.slash(person, channel, "help")
    await world.ask(person, channel, "Hello")
    assert channel.from_bot[-1].buttons == ["Regenerate", "Explain"]


async def test_a_reply_keeps_its_askers_language_whoever_stops_it(world, bot, gate):
    world.ben.locale = "zh-CN"
    asked = await world.slash(world.ben, world.general, "ask", prompt="你好", wait=False)
    await until(lambda: "Before" in asked.text)
    assert asked.original.buttons == ["停止"]
    await world.press(world.ana, asked.original, "停止")
    assert asked.text == "Before\n-# 已停止。"


async def test_the_config_overrules_every_locale(world, stopped_bot):
    await stopped_bot.start(language="zh-CN")
    assert registered(world, "ask")["description_localizations"]["en-US"] == "向模型提问"
    assert "没有正在生成" in (await world.slash(world.ana, world.general, "stop")).text
    await stopped_bot.start(language="en")
    world.ana.locale = "zh-CN"
    assert not registered(world, "ask").get("description_localizations")
    assert "nothing to stop" in (await world.slash(world.ana, world.general, "stop")).text

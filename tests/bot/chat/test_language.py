"""A request's language reaches the sandbox and the worker, and changes only what people read."""

import asyncio
import logging

import pytest

from samplecord.config.language import speaking
from samplecord.config.options import ModelOptions
from samplecord.model.worker.supervisor import LocalBackend
from support.plugins import write_plugin
from support.replies import request, run_backend
from support.scripted import running_app
from support.terminal import Typist


async def test_keys_pipelines_and_requests_are_the_same_in_chinese(you, configure, backend):
    async def session(channel):
        await you.command(f"/channel {channel}")
        lines = ["/pipeline set top_k(5) -> greedy", "/setseed 1", "Hello", "/nothing"]
        return [await you.line(line) for line in lines]

    english = await session("one")
    configure(language="zh-CN")
    chinese = await session("two")
    assert [line.keys() for line in chinese] == [line.keys() for line in english]
    assert chinese[0]["message"].startswith("现在的流水线是：\ntop_k(5) -> greedy")
    assert chinese[2] == english[2]
    first, second = backend.requests
    assert (first.pipeline, first.messages) == (second.pipeline, second.messages)


async def test_what_is_cached_does_not_keep_the_first_readers_language(you, configure):
    await you.command("/pipeline set top_k(1) -> top_p(0.5)")
    assert "can do nothing" in await you.command("/pipeline show")
    assert "a number from 0 to 1" in await you.command("/steps top_p")
    configure(language="zh-CN")
    assert "不起作用" in await you.command("/pipeline show")
    assert "0 到 1 之间的数值" in await you.command("/steps top_p")


@pytest.mark.slow
async def test_the_sandbox_refuses_in_chinese_and_a_plugins_text_stays(tmp_path, backend):
    folder = write_plugin(tmp_path / "plugins" / "cutoff.py").parent
    async with running_app(tmp_path / "data", backend, plugins_dir=folder, language="zh-CN") as app:
        you = Typist(app)
        assert "没有名为 nothing 的参数" in await you.refusal("/pipeline add cutoff(nothing=1)")
        shown = await you.command("/steps cutoff")
        assert app.chat.plugins.catalog.find("cutoff").summary in shown and "来自插件" in shown


async def test_replies_in_one_batch_fail_each_in_its_own_language(worker):
    english = request(pipeline='misbehave("raise") -> greedy', conversation="a")
    with speaking("zh-CN"):
        chinese = request(pipeline=english.pipeline, conversation="b")
        too_long = request("word " * 9000)
    outcomes = await asyncio.gather(
        *(run_backend(worker, each) for each in (english, chinese, too_long))
    )
    messages = [outcome.end.message for outcome in outcomes]
    assert messages[0] == "The step misbehave failed: KeyError: 'oops'"
    assert messages[1] == "步骤 misbehave 出错：KeyError: 'oops'"
    assert messages[2].startswith("这条消息太长")


async def test_a_crash_is_told_in_chinese_and_logged_in_english(tiny_folder, registry, caplog):
    backend = LocalBackend(ModelOptions(model=str(tiny_folder), device="cpu"), registry.sources)
    await backend.start()
    try:
        with speaking("zh-CN"), caplog.at_level(logging.WARNING):
            outcome = await run_backend(backend, request(pipeline='misbehave("crash") -> greedy'))
    finally:
        await backend.close()
    assert outcome.end.message == "模型的工作进程崩溃了（代码 7），正在重启。请重试。"
    assert "The model's worker crashed (code 7)" in caplog.text

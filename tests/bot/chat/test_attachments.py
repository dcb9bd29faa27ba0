"""Pictures and files in a chat: /attach, what the model is asked, and what is stored."""

import contextlib
import json
import sqlite3
import time
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from samplecord.bot.commands import transcripts
from samplecord.config.pictures import MAX_PICTURE_BYTES
from samplecord.config.storage.backup import back_up
from samplecord.model.parts import NOT_SHOWN
from support.pictures import noise, picture, saved
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist

CAT, DOG = picture(1), picture(2)


@pytest.fixture
def backend():
    return ScriptedBackend(max_pictures=10)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cat.png").write_bytes(saved(noise(1)))
    Path("my dog.PNG").write_bytes(saved(noise(2)))


def stored_pictures(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return [data for (data,) in connection.execute("SELECT data FROM pictures")]


def is_on_disk(app, shown):
    return any(shown.data[500:600] in path.read_bytes() for path in Path("data").iterdir())


async def show(typist, name="cat.png", text="Look"):
    await typist.command(f"/attach {name}")
    return await typist.line(text)


async def test_files_and_pictures_go_with_the_next_message_alone(you, backend):
    Path("notes.txt").write_text("Tuesday\r\n", "utf-16")
    await you.command("/attach notes.txt")
    assert await you.command("/attach my dog.PNG") == (
        "Attached to your next message: notes.txt, my dog.PNG."
    )
    await you.say("When?")
    await you.say("Why?")
    first, _, second = backend.requests[-1].messages
    assert first.content == (DOG, "[Attached file notes.txt]\nTuesday\n\nWhen?")
    assert second.content == "Why?"


async def test_detach_and_completion(you, backend):
    assert [found.text for found in await you.terminal.complete("/attach ca")] == ["t.png"]
    await you.command("/attach cat.png")
    await you.command("/detach")
    await you.say("Hi")
    assert backend.requests[-1].messages[-1].content == "Hi"


@pytest.mark.parametrize("name", ["cat.jpg", "cat.txt", "cat"])
async def test_a_picture_is_read_whatever_its_name(you, backend, name):
    Path("cat.png").rename(name)
    await show(you, name)
    assert backend.requests[-1].messages[-1].pictures == [CAT]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("cut.png", saved(noise(1))[:1000], "damaged or cut short"),
        ("page.jpg", b"<html>", "holds no picture"),
        ("huge.jpg", None, "over 32 MiB"),
        ("huge.txt", None, "up to 100,000 bytes"),
        ("program", b"\x7fELF\0\0\0\1", "not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_is_refused_and_changes_nothing(you, backend, name, data, cause):
    with Path(name).open("wb") as file:
        file.write(data) if data else file.truncate(MAX_PICTURE_BYTES + 1)
    await you.command("/attach cat.png")
    refusal = await you.refusal(f"/attach {name}")
    assert name in refusal and cause in refusal
    await you.say("Hi")
    assert backend.requests[-1].messages[-1].content == (CAT, "Hi")


async def test_a_text_only_model_gets_a_note_whether_or_not_it_has_started(
    tmp_path, registry, capsys
):
    backends = {"main": ScriptedBackend(), "later": ScriptedBackend()}
    async with running_app(tmp_path / "data", backends, registry=registry) as app:
        you, note = Typist(app), "Skipped cat.png: I read only text files."
        assert await you.refusal("/attach cat.png") == note
        await you.command("/model later")
        assert "text" in await show(you) and capsys.readouterr().err == f"{note}\n"


async def test_the_latest_ten_pictures_are_shown(you, backend):
    for seed in range(11):
        Path("next.png").write_bytes(saved(noise(seed)))
        await show(you, "next.png")
    oldest, *others = backend.requests[-1].messages[::2]
    assert oldest.content == f"{NOT_SHOWN}Look"
    assert [message.pictures for message in others] == [[picture(seed)] for seed in range(1, 11)]


async def test_a_reply_names_the_pictures_past_the_models_limit(tmp_path, registry, capsys):
    async with running_app(tmp_path, ScriptedBackend(max_pictures=1), registry=registry) as app:
        you = Typist(app)
        await you.command("/attach cat.png")
        await show(you, "my dog.PNG")
        assert capsys.readouterr().err == "Skipped cat.png: the model's limit on pictures is 1.\n"


async def test_a_picture_is_stored_once_until_its_last_turn_goes(app, you):
    await show(you)
    await you.command("/channel other")
    await show(you)
    assert stored_pictures(app.storage.database.path) == [CAT.data]
    await app.chat.conversations.reset("terminal:other")
    assert stored_pictures(app.storage.database.path) == [CAT.data]
    await app.chat.conversations.reset("terminal:general")
    assert not stored_pictures(app.storage.database.path)


@pytest.mark.parametrize("way", ["/forgetme", "/undo", "/reset", "retention", "channel"])
async def test_deletion_takes_the_picture_out_of_the_files(app, you, way):
    await show(you)
    assert is_on_disk(app, CAT)
    if way == "retention":
        await app.chat.conversations.delete_older_than(time.time() + 1)
    elif way == "channel":
        await app.chat.conversations.delete_location("terminal:general")
    else:
        await you.line(way)
    assert not is_on_disk(app, CAT)


async def test_a_backup_has_the_pictures(you):
    await show(you)
    assert stored_pictures(back_up(Path("data"), Path("copy.db"))) == [CAT.data]


async def test_an_export_has_ones_own_pictures_in_parts_that_fit_an_upload(you, monkeypatch):
    monkeypatch.setattr(transcripts, "_FILE_BYTES", len(CAT.data) * 3 // 2)
    for name in ("cat.png", "my dog.PNG", "cat.png"):
        await show(you, name)
    await you.command("/user Ben")
    Image.new("RGB", (4, 4)).save("bens.png")
    await show(you, "bens.png")
    await you.command("/user You")
    await you.command("/export")
    packed = {}
    for name in ("samplecord-export-pictures.zip", "samplecord-export-pictures-2.zip"):
        with zipfile.ZipFile(name) as archive:
            packed |= {entry: archive.read(entry) for entry in archive.namelist()}
    entries = json.loads(Path("samplecord-export.json").read_text())
    keys = [file["picture"] for entry in entries for file in entry["attachments"]]
    assert [packed[f"{key}.png"] for key in keys] == [CAT.data, DOG.data, CAT.data]
    assert len(packed) == 2


async def test_a_transcript_names_each_picture_and_comes_with_them(you):
    await show(you)
    await you.command("/transcript")
    with zipfile.ZipFile("samplecord-transcript-pictures.zip") as archive:
        (name,) = archive.namelist()
    line = f"[Attached picture cat.png: {name.removesuffix('.png')}]"
    assert line in Path("samplecord-transcript.txt").read_text()

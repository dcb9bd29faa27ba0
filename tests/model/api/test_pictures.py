"""Pictures through `load` and a real worker. The oracle is transformers' generate."""

import pytest

from samplecord.model import RequestError, load
from support.pictures import noise, oracle, picture, save_tiny_vision_model, saved

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")
    own = save_tiny_vision_model(folder)
    with load(str(folder), device="cpu") as model:
        yield model, own


def asking(part, role="user"):
    return [{"role": role, "content": [part, {"type": "text", "text": "What is it?"}]}]


def test_every_form_of_a_picture_gives_the_reply_of_transformers(loaded, tmp_path):
    (model, own), path, url = loaded, tmp_path / "cat.png", picture(1).as_data_url
    path.write_bytes(saved(noise(1)))
    prompt, tokens, _ = oracle(*own, asking({"type": "image", "image": noise(1)}), 8)
    forms = [{"image": each} for each in (noise(1), path, str(path), path.read_bytes(), url)]
    forms += [{"path": str(path)}, {"url": url}, {"type": "image_url", "image_url": {"url": url}}]
    for form in forms:
        reply = model.generate(asking({"type": "image"} | form), pipeline="greedy", max_tokens=8)
        assert (list(reply.prompt_ids), list(reply.token_ids)) == (prompt, tokens)


@pytest.mark.parametrize(
    ("form", "role", "cause"),
    [
        ({"url": "ftp://localhost/cat.png"}, "user", "not fetched"),
        ({"image": "ftp://localhost/cat.png"}, "user", "not fetched"),
        ({"image": "missing.png"}, "user", "missing.png cannot be read"),
        ({"image": b"\x89PNG"}, "user", "damaged"),
        ({"image": 3}, "user", "must be a PIL image"),
        ({"image": noise(1)}, "system", "only a user's message"),
    ],
)
def test_a_refusal_names_the_message_and_the_cause(loaded, form, role, cause):
    with pytest.raises(RequestError, match=f"Message 1: .*{cause}"):
        loaded[0].generate(asking({"type": "image"} | form, role))

"""What the engine tells a person about an error."""

import pytest

from samplecord.model.engine.engine import failure
from samplecord.model.errors import RequestError
from samplecord.model.worker import protocol
from samplecord.strategies import PipelineError, StepError
from support.replies import request, run_engine

LONG = "half a pair \ud83d " + "word " * 2000 + "the end"
# This one is logged with its traceback, and xdist cannot report half a surrogate pair.
FAULT = ValueError(LONG.replace("\ud83d", ""))


@pytest.mark.parametrize(
    "error", [StepError("s", LONG), RequestError(LONG), PipelineError(LONG), FAULT]
)
def test_a_long_message_is_clipped_and_logged_whole(error, caplog):
    _, failed = protocol.decode(protocol.encode(1, failure(error)))
    assert "half a pair" in failed.message and len(failed.message) <= 500
    assert "the end" in caplog.text


@pytest.mark.slow
def test_ctrl_c_still_interrupts_a_script(make_engine, tiny_folder):
    with pytest.raises(KeyboardInterrupt):
        run_engine(make_engine(tiny_folder), request(pipeline="misbehave(interrupt)"))

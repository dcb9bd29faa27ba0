import pytest

from samplecord.model.forward.cpu.compiler import CompilerError, find_compiler


@pytest.fixture(autouse=True)
def needs_compiler():
    try:
        find_compiler()
    except CompilerError as error:
        pytest.skip(str(error))

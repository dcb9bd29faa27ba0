import shutil

import pytest


@pytest.fixture(autouse=True)
def needs_compiler():
    if not shutil.which("cc"):
        pytest.skip("no C compiler")

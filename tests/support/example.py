"""The example package, installed by pip."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "wordplay"


@pytest.fixture(scope="session")
def example_site(tmp_path_factory):
    """A folder to put on the import path. It is built from a copy, to leave no build files."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return folder / "site"

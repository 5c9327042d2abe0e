import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    """The folder of outside reference material, which is not part of the project."""
    if not os.environ.get("SYMDERIVE_REFERENCE_DIR"):
        pytest.skip("SYMDERIVE_REFERENCE_DIR is not set")
    return Path(os.environ["SYMDERIVE_REFERENCE_DIR"])

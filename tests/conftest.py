"""What every test shares."""

import os
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    """Give the run a disk cache of its own, before any test module is imported."""
    folder = tempfile.TemporaryDirectory(prefix="plait-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["PLAIT_CACHE_DIR"] = folder.name

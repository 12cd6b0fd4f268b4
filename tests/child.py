"""Run a test in an interpreter of its own, where a crash or a hang fails only that test."""

import functools
import subprocess
import sys
from pathlib import Path


def in_child(test):
    """The test's arguments must be literals. It inherits the environment."""

    @functools.wraps(test)
    def run(**arguments):
        script = (
            f"import sys; sys.path[:0] = {sys.path!r}\n"
            f"from {test.__module__} import {test.__name__} as test\n"
            f"test.__wrapped__(**{arguments!r})"
        )
        command = [sys.executable, "-X", "faulthandler", "-c", script]
        child = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert child.returncode == 0, child.stdout + child.stderr

    return run


def peak_kilobytes():
    """Of this program alone: getrusage would count its parent's from before the exec."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

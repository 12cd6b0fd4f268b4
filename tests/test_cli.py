"""The `plait` command."""

import subprocess
import sys

import pytest

from plait import cli


def run(*args):
    return subprocess.check_output([sys.executable, *args], text=True)


def test_info(capsys):
    assert cli.main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 2 and all(": " in line for line in lines)


def test_cache_shows_and_clears(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))
    call = "import numpy, plait; plait.exp(numpy.ones(3)); print(plait.stats()['compiles'])"
    assert [run("-c", call), run("-c", call)] == ["1\n", "0\n"]
    assert str(tmp_path) in run("-m", "plait", "cache")
    assert run("-m", "plait", "cache", "clear") == "entries removed: 1\n"
    assert run("-c", call) == "1\n"


def test_an_unknown_command(capsys):
    with pytest.raises(SystemExit):
        cli.main(["fly"])
    assert "invalid choice" in capsys.readouterr().err

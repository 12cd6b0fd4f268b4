"""The C examples build and run as their comments say: one installed, and one exported."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from plait import cli

ROOT = Path(__file__).parent.parent
EXAMPLES, BUILD = ROOT / "examples", ROOT / "build/release"


def run(*command, **settings):
    """Without a sanitizer's runtime, which the programs were not built for."""
    environment = {**os.environ, "LD_PRELOAD": "", **settings}
    return subprocess.check_output(command, text=True, env=environment)


def assert_prints(printed, expected):
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), expected, rtol=1e-6, atol=1e-6)


def assert_prints_softmax(printed):
    e = np.exp([[1, 2, 3], [0, 0, 0]])
    assert_prints(printed, e / e.sum(-1, keepdims=True))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has since been moved."""
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("the C library is not built; run make build")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after")


def test_the_cmake_package(prefix, tmp_path):
    run("cmake", "-S", EXAMPLES / "c_api", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert_prints_softmax(run(tmp_path / "softmax"))


def test_the_pkg_config_file(prefix, tmp_path):
    (file,) = prefix.rglob("plait.pc")
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    assert run("pkg-config", "--modversion", file).strip() == plait.__version__
    flags = run("pkg-config", "--cflags", "--libs", "plait", PKG_CONFIG_PATH=str(file.parent))
    run("cc", EXAMPLES / "c_api/softmax.c", *shlex.split(flags), "-o", tmp_path / "softmax")
    assert_prints_softmax(run(tmp_path / "softmax", LD_LIBRARY_PATH=str(file.parent.parent)))


def test_a_program_links_only_an_exported_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    function = f"{EXAMPLES}/exported/kernels.py:rms_norm"
    cli.main(["export", function, "-a", "float32[m,n]", "-a", "float32[n]", "-o", "rms_norm.c"])
    sources = (EXAMPLES / "exported/main.c", "rms_norm.c")
    run("cc", "-O1", "-fwrapv", "-I.", *sources, "-lm", "-o", "main")
    x = np.array([[1, 2, 3], [-4, 0, 4]])
    assert_prints(run("./main"), x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * [1, 10, 100])

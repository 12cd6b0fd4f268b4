"""`make test-install`: a wheel, and the last commit by its git URL, each run the README's example.

Each is installed in a new environment, outside the checkout.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WHEEL_LIMIT = 3_000_000

CHECK = """
import sys
assert plait.__file__.startswith(sys.prefix), plait.__file__
exact = np.exp(x.astype(np.float64))
exact /= exact.sum(-1, keepdims=True)
np.testing.assert_allclose(y, exact, rtol=1e-5)
softmax.build(plait.spec(("m", "n"), "float32")).export("softmax.so")
out = np.empty_like(x)
plait.load_module("softmax.so")(x, out)
np.testing.assert_allclose(out, exact, rtol=1e-5)
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)

    def run(self, program, *args):
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        settings["PLAIT_CACHE_DIR"] = str(self.folder / "cache")
        command = [self.folder / "bin" / program, *args]
        subprocess.run(command, cwd=self.folder, env=settings, check=True, stdout=subprocess.PIPE)

    def try_out(self, requirement):
        example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
        self.run("pip", "install", "--quiet", "--no-compile", requirement)
        self.run("python", "-c", example[1] + CHECK)
        self.run("plait", "info")


def try_wheel(folder):
    environment = Environment(folder)
    environment.run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    (wheel,) = folder.glob("plait-*.whl")
    size = wheel.stat().st_size
    if size >= WHEEL_LIMIT:
        sys.exit(f"{wheel.name} has {size:,} bytes; it must have under {WHEEL_LIMIT:,}")
    environment.try_out(wheel)
    print(f"{wheel.name}, {size:,} bytes: passed")


def try_git(folder):
    Environment(folder).try_out(f"git+{ROOT.as_uri()}")
    print("git+file: passed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="plait-install-") as top, ThreadPoolExecutor() as pool:
        trials = [pool.submit(each, Path(top, each.__name__)) for each in (try_wheel, try_git)]
        for trial in trials:
            trial.result()

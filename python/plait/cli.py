"""The `plait` command."""

import argparse
from collections.abc import Sequence

import plait
from plait import _core


def _text(function: str) -> str:
    return str(_core.get_function(function)()).rstrip("\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="plait", description="A tensor compiler.")
    parser.add_argument("--version", action="version", version=f"plait {plait.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the machine, the compiler and the cache")
    cache = commands.add_parser("cache", help="show or clear the disk cache of kernels")
    cache.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    options = parser.parse_args(argv)
    try:
        if options.command == "info":
            print(f"plait: {plait.__version__}\n{_text('runtime.info')}")
        elif options.action == "show":
            print(_text("cache.info"))
        else:
            print(f"entries removed: {_text('cache.clear')}")
    except (RuntimeError, ValueError) as error:
        parser.exit(1, f"plait: {error}\n")
    return 0

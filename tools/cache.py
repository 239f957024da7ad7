"""Show the cache of compiled code, or clear it."""

import argparse

from ..files import cache_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def run(arguments: argparse.Namespace) -> None:
    from ..driver import cache

    if arguments.action == "clear":
        cache.clear()
    sizes = [size for _, size, _ in cache.entries()]
    limit = cache.size_limit()
    used = f"{sum(sizes) / 2**20:.1f} of {limit / 2**20:.0f} MiB"
    print(f"{cache_folder()}: {len(sizes)} entries, {used}")

#!/usr/bin/env python3
"""Builds the extension and runs a command (psql by default) against a throwaway server.

The library is preloaded and the extension created. The command finds the server through the PG*
variables, and its log through SERVER_LOG.
"""

import argparse
import sys

from server import Server, private_installation


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-c", dest="settings", action="append", default=[], metavar="NAME=VALUE", help="a setting"
    )
    parser.add_argument("--bare", action="store_true", help="do not create the extension")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in options.settings)

    with private_installation() as installation, Server(installation, settings) as server:
        status = 0
        if not options.bare:
            status = server.call(["psql", "-Xqc", "CREATE EXTENSION dynamic_table"])
        status = status or server.call(options.command or ["psql"])
        return 0 if server.conclude(status == 0, "server") else status or 1


if __name__ == "__main__":
    sys.exit(main())

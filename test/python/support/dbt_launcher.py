"""Runs dbt's commands, each in a fork of this process: half of a command's time goes on imports.

For the Python that has dbt. Reads a JSON request from each line, and answers with the exit status.
"""

import gc
import json
import os
import signal
import sys

SECONDS_FOR_A_COMMAND = 300


def main():
    import dbt.adapters.postgres  # noqa: F401
    from dbt.cli.main import cli

    gc.freeze()  # Spares each fork from collecting, and so copying, the modules.
    for line in sys.stdin:
        request = json.loads(line)
        if os.fork() == 0:
            signal.alarm(SECONDS_FOR_A_COMMAND)
            os.chdir(request["folder"])
            os.environ.update(request["environment"])
            output = os.open(request["output"], os.O_WRONLY)
            os.dup2(output, sys.stdout.fileno())
            os.dup2(output, sys.stderr.fileno())
            sys.exit(cli(request["arguments"], prog_name="dbt"))
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)


if __name__ == "__main__":
    main()

import argparse
import os
import signal
import sys

from . import audit, coverage, faults, fuzz, mutate, reproduce
from .process import GateError, interrupt, say

COMMANDS = {
    "audit": audit,
    "coverage": coverage,
    "faults": faults,
    "fuzz": fuzz,
    "mutate": mutate,
    "reproduce": reproduce,
}


def main() -> int:
    name = sys.argv[1]
    command = COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"ci/{name}", description=command.__doc__)
    command.add_arguments(parser)
    arguments = parser.parse_args(sys.argv[2:])
    for option, value in vars(arguments).items():
        if type(value) is int and value < 1:
            parser.error(f"--{option} must be at least 1")

    # Tests run in directories of their own.
    if samples := os.environ.get("KEEL_SAMPLES"):
        os.environ["KEEL_SAMPLES"] = os.path.abspath(samples)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        return 0 if command.main(arguments) else 1
    except (GateError, OSError) as error:
        say(f"ci/{name}: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted")
        return 130


sys.exit(main())

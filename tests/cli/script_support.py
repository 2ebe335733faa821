"""Runs the `keel` program that $KEEL names on the text of a script."""

import os
import subprocess


def keel(*arguments, script=b"", **options):
    text = script.encode() if isinstance(script, str) else script
    command = [os.environ["KEEL"], *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, check=False, **options)


def output_of(script):
    done = keel("run", "-", script=script)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def error_of(script):
    done = keel("run", "-", script=script)
    assert done.returncode == 1
    return done.stderr.decode().removeprefix("<stdin>:").rstrip("\n")

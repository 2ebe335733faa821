import gc
import os
import subprocess
import sys

import hypothesis
import pytest

import keel

hypothesis.settings.register_profile("keel", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("keel")


def census():
    stats = keel.memory_stats()
    return {name: count for name, count in stats.items() if "bytes" not in name}


@pytest.fixture(autouse=True)
def nothing_stays_live():
    """Every test is a leak test."""
    before = census()
    yield
    keel.set_memory_budget(None)
    if census() != before:
        gc.collect()
    assert census() == before


@pytest.fixture
def python(tmp_path):
    """Runs a new interpreter, with its checks of memory on, and returns what it printed."""

    def run(*arguments, stdin=None):
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        done = subprocess.run(
            [sys.executable, "-X", "dev", *arguments],
            input=stdin,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        assert not done.stderr.replace(">>>", "").strip()
        return done.stdout

    return run

"""The README's examples run, in order, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_examples(tmp_path):
    program = Path(os.environ["KEEL"])
    libraries = program.parents[1] / "src/package"
    environment = os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    pattern = r"```(\w+)\n([^`]*)```\n\n```text\n([^`]*)```"
    examples = re.findall(pattern, (ROOT / "README.md").read_text())
    (_, c, c_output), (_, python, python_output), (_, shell, shell_output) = examples

    (tmp_path / "example.c").write_text(c)
    flags = [f"-I{ROOT}/src/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lkeel"]
    run("cc", "-Wall", "-Werror", "example.c", *flags)
    assert run("./a.out") == c_output

    (tmp_path / "example.py").write_text(python.replace("keel as ", ""))
    assert run("keel", "run", "example.py") == python_output
    assert run(sys.executable, "-c", python) == python_output
    assert run("sh", "-ec", shell) == shell_output

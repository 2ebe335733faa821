"""Writes docs/ops.md and docs/keel.1 from what the `keel` program says of itself.

usage: python3 tests/cli/generate_docs.py build/debug/bin/keel
"""

import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"

OPS_INTRODUCTION = """\
# Ops

Every op in the table, as `keel ops` describes it. Each also takes `name=`, which has no effect. An
op that ends in `_` writes into its first argument and returns it. Where an op departs from Paddle,
[differences.md](differences.md) says why.

`python3 tests/cli/generate_docs.py build/debug/bin/keel` writes this page.
"""

MANUAL_END = """\
.SH EXIT STATUS
0 if all is well; 1 for rejected input, a failed script or a difference; 2 for wrong usage.
.SH EXAMPLES
.nf
echo 'print(paddle.arange(6).reshape([2, 3]).sum(0))' | keel run \\-
keel inspect model.pdparams
keel convert model.pdparams model.safetensors
.fi
"""


def ask(program: str, *arguments: str) -> str:
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout


def ops_page(program: str) -> str:
    page = OPS_INTRODUCTION
    for entry in ask(program, "ops").split("\n\n"):
        signature, purpose, *details = (line.strip() for line in entry.splitlines())
        purpose = re.sub(r"([*_<\[\\])", r"\\\1", purpose)
        page += f"\n### `{signature}`\n\n{purpose}\n\n"
        for detail in details:
            label, value = detail.split(": ", 1)
            page += f"- {label}: `{value}`\n"
    return page


def roff(text: str) -> str:
    return re.sub(r"(?m)^([.'])", r"\\&\1", text.replace("\\", "\\e").replace("-", "\\-"))


def command_section(program: str, command: str) -> str:
    usage, description = ask(program, command, "--help").split("\n\n", 1)
    section = f".SS {roff(usage.removeprefix('usage: '))}\n"
    for line in description.splitlines():
        if option := re.match(r"  (-\S+(?: [A-Z]+)?)\s+(.*)", line):
            section += f".TP\n.B {roff(option[1])}\n{roff(option[2])}\n"
        else:
            section += f"{roff(line.strip()) or '.PP'}\n"
    return section.replace(".PP\n.TP", ".TP")


def manual_page(program: str) -> str:
    commands = re.findall(r"(?m)^  (\w+) ", ask(program, "--help"))
    return (
        '.\\" tests/cli/generate_docs.py writes this page from `keel COMMAND --help`.\n'
        f'.TH KEEL 1 "" "{ask(program, "--version").strip()}"\n'
        ".SH NAME\nkeel \\- run Paddle scripts, and inspect, check and convert checkpoints\n"
        ".SH SYNOPSIS\n.B keel\n.I command\n[\\fIarguments\\fR]\n.br\n"
        ".B keel\n[\\fIcommand\\fR] \\fB\\-\\-help\\fR\n.br\n.B keel \\-\\-version\n"
        ".SH COMMANDS\n" + "".join(command_section(program, c) for c in commands) + MANUAL_END
    )


PAGES = {"ops.md": ops_page, "keel.1": manual_page}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(sys.argv[1]))

"""Compares Keel with Paddle, and fails on a difference of no kind in docs/differences.md."""

import argparse
import random
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from conformance import answers
from conformance.compare import compare
from conformance.difference import Difference
from conformance.kinds import DEATH, explain
from conformance.paddle_process import Paddle
from conformance.report import Report, describe
from conformance.shrink import shrink
from conformance.table import NAMES, VOCABULARY


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/conformance", description=__doc__)
    add = parser.add_argument
    add(
        "paths", nargs="*", type=Path, metavar="PATH", help="scripts, or folders such as corpus/ops"
    )
    add("--count", type=int, default=2000, help="without a PATH, how many scripts to generate")
    add("--seed", type=int, default=random.randrange(2**32), help="by default, a new one")
    add("--op", choices=NAMES, metavar="NAME", help="end every generated script with this op")
    add("--python", default=sys.executable, help="the interpreter whose Paddle to use")
    add("--explained", action="store_true", help="also shrink and show explained differences")
    add("--record", action="store_true", help="rewrite the answers that ci/test checks")
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def generate(options: argparse.Namespace, seed: int, *flags: str) -> Iterator[tuple[str, str]]:
    arguments = [f"--seed={seed}", *flags]
    command = [options.programs / "generate_scripts", *arguments]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for number, script in enumerate(text.split("# ---\n")[:-1], 1):
        yield f"script {number} of generate_scripts {' '.join(arguments)}", script


def top_up(options: argparse.Namespace, report: Report) -> Iterator[tuple[str, str]]:
    """Short scripts for each op of which Paddle has accepted under one call in 100 scripts."""
    for op in NAMES:
        for batch in range(options.count // 100):
            if report.calls[op] < options.count // 100:
                flags = (f"--op={op}", "--calls=1", "--count=50")
                yield from generate(options, options.seed + batch, *flags)


def read(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """Only what Keel's parser prints goes any further. In a folder, other files are passed over."""
    for given in options.paths:
        files = sorted(filter(Path.is_file, given.rglob("*"))) if given.is_dir() else [given]
        refused = 0
        for file in files:
            command = [options.programs / "keel", "run", "--canonical", "--", file]
            parsed = subprocess.run(command, capture_output=True, text=True, check=False)
            if parsed.returncode == 0:
                yield ascii(str(file)), parsed.stdout
            elif file == given:
                raise SystemExit(parsed.stderr.strip())
            refused += parsed.returncode != 0
        if refused:
            print(f"{refused} of the {len(files)} files in {str(given)!a} are not scripts.")


def signature(d: Difference) -> tuple[str | None, ...]:
    return explain(d), d.call.op, d.stage, d.aspect


def print_shrunk(paddle: Paddle, name: str, script: str, found: Difference) -> None:
    wanted = signature(found)

    def shows(candidate: str) -> bool:
        nonlocal found
        differences = compare(candidate, paddle.trace(candidate, fresh=True)).differences
        alike = [d for d in differences if signature(d) == wanted]
        found = alike[0] if alike else found
        return bool(alike)

    script = shrink(script, shows)
    print(
        f"\n# {wanted[0] or 'UNEXPLAINED'}, from {name}\n{script.rstrip()}\n{describe(found)}",
        flush=True,
    )


def check(
    paddle: Paddle, scripts: Iterable[tuple[str, str]], explained: bool, report: Report, short: bool
) -> None:
    shown = set()
    for number, (name, script) in enumerate(scripts, 1):
        # An earlier script may have damaged Paddle's memory.
        for fresh in (False, True):
            records = paddle.trace(script, fresh=fresh)
            outcome = compare(script, records)
            kinds = list(map(explain, outcome.differences))
            if None not in kinds and DEATH not in kinds:
                break
        report.add(records, outcome, kinds, short)
        for d, kind in zip(outcome.differences, kinds, strict=True):
            if (kind is None or explained) and signature(d) not in shown:
                shown.add(signature(d))
                print_shrunk(paddle, name, script, d)
        if sys.stderr.isatty():
            print(f"{number} scripts", end="\r", file=sys.stderr)


def main() -> int:
    options = parse_arguments()
    flags = [f"--count={options.count}", *([f"--op={options.op}"] if options.op else [])]
    flags += ["--calls=2"] if options.record else []
    scripts = list(read(options) if options.paths else generate(options, options.seed, *flags))
    every_op = not options.paths and not options.op
    report = Report()
    if not scripts:
        raise SystemExit("there are no scripts to compare")
    paddle = Paddle(options.python, VOCABULARY)
    print(f"Paddle {paddle.version}" + ("" if options.paths else f", --seed {options.seed}"))
    try:
        if options.record:
            for op in NAMES:
                scripts += generate(options, options.seed, f"--op={op}", "--calls=1", "--count=8")
            answers.record(paddle, [script for _, script in scripts])
            return 0
        check(paddle, scripts, options.explained, report, short=False)
        if every_op:
            check(paddle, top_up(options, report), options.explained, report, short=True)
    finally:
        paddle.close()
    report.print(every_op)
    return 1 if report.unexplained else 0


sys.exit(main())

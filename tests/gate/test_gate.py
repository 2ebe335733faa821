"""The parts of ci/ that decide something. Canaries test the rest, with the real tools."""

import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from gate import coverage, harness, process
from gate.findings import Finding, by_cause, cause_of
from gate.mutate import mutants_in
from gate.record import Record, Step
from gate.report import render
from gate.reproduce import regression_path, shrink, targets_for
from gate.tree import Build

OVERFLOW = """==7==ERROR: AddressSanitizer: heap-buffer-overflow on address {address}
    #0 0x55d0 in __asan_memcpy (/keel/build/fuzz/bin/fuzz_ops+0x1)
    #1 0x55d1 in copy_row /keel/build/fuzz/../../src/core/loop.c:12:5
    #2 0x55d2 in {caller} /keel/src/ops/join.c:80:9
"""


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (
            OVERFLOW.format(address="0x60", caller="concat"),
            "ASan: heap-buffer-overflow in copy_row < concat",
        ),
        (
            "ORACLE: a view differs: 1.5 and 2\n==1== ERROR: libFuzzer: deadly signal",
            "oracle: a view differs",
        ),
        ("a.c:1:2: runtime error: index 17 out of bounds", "UBSan: index N out of bounds"),
        (
            "==9== Invalid write of size 4\n==9==    at 0x1A: fill (/keel/src/ops/creation.c:9)",
            "Valgrind: Invalid write in fill",
        ),
        ("==1== ERROR: libFuzzer: timeout after 26 seconds", "libFuzzer: timeout"),
        ("Running: x", "ended without a report"),
    ],
)
def test_a_report_is_given_its_cause(report, cause):
    assert cause_of(report) == cause


def test_findings_are_grouped_by_cause_with_the_smallest_first(tmp_path):
    findings = []
    for size, caller in [(30, "concat"), (20, "stack"), (10, "concat")]:
        (tmp_path / str(size)).write_bytes(bytes(size))
        report = OVERFLOW.format(address=hex(size), caller=caller)
        findings.append(Finding("ops", tmp_path / str(size), report))
    assert [[f.input.name for f in group] for group in by_cause(findings)] == [["10", "30"], ["20"]]


@pytest.fixture
def fake_harness(tmp_path):
    """Makes a harness from the body of a shell script."""

    def make(body):
        fake = harness.Harness("ops", Build("debug", tmp_path))
        fake.program.parent.mkdir(parents=True)
        fake.program.write_text(f"#!/bin/sh\n{body}\n")
        fake.program.chmod(0o755)
        return fake

    return make


def test_a_leak_reported_at_exit_is_traced_to_its_input(fake_harness):
    leaky = fake_harness('for f; do echo "Running: $f"; done; case "$*" in *5*) exit 1; esac')
    assert leaky.replay([Path(str(n)) for n in range(9)]).input == Path("5")
    assert leaky.replay([Path(str(n)) for n in range(5)]) is None


def test_a_harness_that_runs_nothing_does_not_pass(fake_harness, tmp_path):
    idle = fake_harness("exit 0")
    assert idle.replay([Path("input")]) is not None
    assert idle.fuzz([tmp_path / "corpus"], 1, findings=tmp_path).finding is not None


def test_a_tool_that_hangs_is_stopped():
    with pytest.raises(process.GateError, match="still running"):
        process.check([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.1)


def test_the_callers_settings_cannot_switch_leak_detection_off(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    assert "detect_leaks=1" in process.check(["printenv", "ASAN_OPTIONS"])


def test_shrinking_keeps_exactly_the_lines_that_matter():
    lines = [b"line %d\n" % n for n in range(50)]
    needed = [lines[3], lines[17], lines[49]]
    assert shrink(lines, lambda text: all(n in text for n in needed), 60) == b"".join(needed)


def test_a_path_picks_its_harness():
    assert targets_for(Path("build/findings/fuzz_convert-crash-1f")) == ["convert"]
    assert targets_for(Path("corpus/script/1f")) == ["script"]
    assert targets_for(Path("corpus/regressions/short_header.checkpoint")) == ["checkpoint"]
    assert targets_for(Path("REPORT.PY"))[0] == "ops"
    assert targets_for(Path("attachment")) == harness.all_targets()


def test_a_regression_is_neither_misplaced_nor_overwritten():
    with pytest.raises(process.GateError, match="letters"):
        regression_path("../escape", "ops")
    with pytest.raises(process.GateError, match="exists"):
        regression_path(next(harness.REGRESSIONS.glob("*.py")).stem, "ops")


def test_a_fall_in_coverage_fails(monkeypatch, tmp_path):
    def covering(count):
        table = {"src/core/a.c": dict.fromkeys(coverage.METRICS, (count, 1000))}
        return coverage.Coverage(table, table)

    monkeypatch.setattr(coverage, "FLOOR", tmp_path / "floor.json")
    coverage.record_floor(covering(917))
    assert "91.0% branches" in coverage.check_floor(covering(910))
    with pytest.raises(process.GateError, match=r"90\.9% is below the recorded 91%"):
        coverage.check_floor(covering(909))


def test_mutants_change_code_and_spare_comments():
    source = """/* a < b */
    assert(a < b);
    if (n > limit) {
        return keel_fail(cx, KEEL_ERROR_VALUE, "n > limit");
    }
    self->base = object_retain(base);
    object_release(cx, base);
"""
    changed = {
        line.strip()
        for mutant in mutants_in("a.c", source)
        for line in set(mutant.source.splitlines()) - set(source.splitlines())
    }
    assert changed == {
        "if (n >= limit) {",
        "if (0 && (n > limit)) {",
        "self->base = (base);",
        "if (0) object_release(cx, base);",
    }


def record_of(*steps):
    return Record("ci/audit", "today", "0" * 40, True, "a machine", steps=list(steps))


def test_a_step_that_did_not_run_fails_the_audit():
    assert record_of(Step("Build", "passed")).passed
    assert not record_of(Step("Build", "passed"), Step("Fuzzing")).passed


def test_text_from_inputs_stays_text(tmp_path):
    hostile = '</pre><script>x</script><img src="x">'
    path = tmp_path / "<img src=x>"
    path.write_bytes(hostile.encode() + b"\x1b[2J\xff")
    record = record_of(Step("Fuzzing", "failed", 1, hostile))
    record.findings.append(Finding("ops", path, f"ORACLE: {hostile}"))

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, _: tags.append(name)
    parser.handle_data = texts.append
    parser.feed(render(record))
    assert not {"script", "img"} & set(tags)
    assert hostile + r"\x1b[2J\xff" in texts

    [finding] = json.loads(json.dumps(record.as_json()))["findings"]
    assert bytes.fromhex(finding["input_hex"]) == path.read_bytes()
    assert finding["reproduce"] == f"ci/reproduce --target ops '{path}'"

"""Keel against Paddle's recorded answers. `ci/conformance --record` rewrites them."""

from collections import Counter

import numpy as np
import pytest

import keel
from conformance import answers, value_kinds
from conformance.compare import compare
from conformance.interpreter import Interpreter
from conformance.kinds import TITLES, explain
from conformance.memory import memory
from conformance.model import MODELS
from conformance.referee import matches, numpy_answers
from conformance.report import describe
from conformance.shrink import shrink
from conformance.table import NAMES, VOCABULARY, plain_name
from conformance.trace import FLOATS, Record, Tensor, Tracer, decode, encode, tensors_in

RECORDED = answers.load()
EXAMPLES = answers.examples()


def test_every_op_agrees():
    assert set(answers.written_scripts()) <= set(RECORDED)
    reached = Counter()
    for script in RECORDED.keys() - EXAMPLES.values():
        outcome = compare(script, RECORDED[script])
        assert not outcome.differences, script + describe(outcome.differences[0])
        reached += outcome.accepted
    assert [op for op in NAMES if not reached[op]] == []


def test_the_page_lists_each_kind_once():
    headings = [
        line[4:] for line in answers.DIFFERENCES.read_text().splitlines() if line[:4] == "### "
    ]
    assert sorted(headings) == sorted(TITLES) == sorted(EXAMPLES)


@pytest.mark.parametrize("title", EXAMPLES)
def test_an_example_shows_its_kind(title):
    differences = compare(EXAMPLES[title], RECORDED[EXAMPLES[title]]).differences
    assert {explain(d) for d in differences} == {title}


@pytest.mark.parametrize("title", [*value_kinds.REFEREED, "Gradients that Paddle gets wrong"])
def test_a_wrong_answer_of_keels_is_not_excused(title):
    (d,) = compare(EXAMPLES[title], RECORDED[EXAMPLES[title]]).differences
    if d.stage == "variables":
        memory(d.target)[...] = 77
    elif isinstance(d.keel, Tensor):
        d.keel.values = np.array((np.nan_to_num(d.keel.values) % 5 + 2) % 5)
    else:
        d.keel = not d.keel
    assert explain(d) is None


class Modelled(Tracer):
    """Checks NumPy's answer to each call."""

    def report(self, record, live):
        has_result = record.stage == "result" and record.value is not None
        floats = isinstance(record.value, Tensor) and record.value.dtype in FLOATS
        if has_result and (answers := numpy_answers(self.call, floats)):
            assert matches(self.call, record.value, answers), self.call
            self.checked.add(plain_name(self.call.op))

    def observe(self, call):
        self.call = call.replacing(lambda x: self.copy(x) if isinstance(x, keel.Tensor) else x)
        return super().observe(call)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_model_agrees_where_paddle_and_keel_do(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Modelled.checked = set()
    for script in sorted(RECORDED.keys() - EXAMPLES.values()):
        Modelled(keel, VOCABULARY).interpreter.run(script)
    assert MODELS.keys() - Modelled.checked <= {"__setitem__", "set_value"}


@pytest.mark.parametrize("stage", ["result", "gradients"])
def test_a_wrong_answer_is_noticed(stage):
    """Changes one element of each script's last answer in turn."""
    noticed = []
    for script in sorted(RECORDED.keys() - EXAMPLES.values()):
        records = [Record(*fields) for fields in decode(encode(RECORDED[script]))]
        tensors = tensors_in([record.value for record in records if record.stage == stage])
        ordinary = [x for x in tensors if x.values.size and np.abs(x.values.flat[0]) < 9]
        if ordinary and "rand" not in script and "uniform" not in script and "empty" not in script:
            x = ordinary[-1]
            x.values = x.values.copy()
            x.values.flat[0] = not x.values.flat[0] if x.dtype == "bool" else x.values.flat[0] + 9
            noticed.append(bool(compare(script, records).differences))
    assert len(noticed) > 20
    assert all(noticed)


@pytest.mark.parametrize(
    "line",
    [
        "np.load('x.npy', allow_pickle=True)",
        "np.array([1]).tofile('x')",
        "paddle.os.system('true')",
        "paddle.ones.__globals__",
        "open('x', 'w')",
        "paddle.save([], '../x')",
        "paddle.load(path='/x')",
    ],
)
def test_a_script_reaches_only_ops_and_its_own_files(line):
    calls = []
    interpreter = Interpreter(keel, VOCABULARY, lambda call: calls.append(call.op) or call.make())
    interpreter.run(f"result = {line}")
    assert interpreter.variables == {}
    assert set(calls) <= {"array"}


def test_shrinking_drops_lines_and_keywords():
    script = "a = 1\nb = f(a, x=2, y=3)\nc = 4\n"
    assert shrink(script, lambda text: "a = 1" in text and "y=3" in text) == "a = 1\nb = f(a, y=3)"

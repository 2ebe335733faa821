"""`keel run`: what it refuses and how it says so, its limits, and where a script may write."""

import itertools
import os
import pickle
import pty
import subprocess

import numpy as np
import pytest
from script_support import error_of, keel, output_of

REFUSED = {
    "for i in range(3):": "a `for` loop or comprehension is not part",
    "y = [v for v in x]": "a `for` loop or comprehension is not part",
    "def f():": "a function definition",
    "with paddle.no_grad():": "a `with` statement",
    "y = 1 if x else 2": "an `if` statement or expression",
    "print(f'{x}')": "an f-string",
    "y = b'x'": "a bytes literal",
    "y = 2j": "a complex number",
    "y = {1, 2}": "a set",
    "print(*x)": "unpacking with * or **",
    "@decorator": "a decorator",
    "y: int = 1": "a type annotation",
    "(y := 1)": "an assignment expression",
    ">>> y = 1": "the prompt >>>",
    "from paddle import *": "`import *`",
    "import os": "cannot import 'os'",
    "from paddle.fluid import core": "cannot import 'fluid'",
    "  y = 1": "unexpected indent",
    "y = (1,\n2": "a bracket is never closed",
    "y = [1)": "expected ',' or ']', not ')'",
    "y = 'open": "a string is not closed",
    r"y = '\ud800'": "an escape that stands for no character",
    "y = \u201cx\u201d": "unexpected character U+201C",
    "y = 012": "a number is malformed",
    "y = 9223372036854775808": "an integer does not fit in 64 bits",
    "y = -9223372036854775808 ** 1": "an integer does not fit in 64 bits",
    "f(a=1, 2)": "a positional argument follows a keyword argument",
    "f(a=1, a=2)": "the keyword 'a' is repeated",
    "f(" + "".join(f"k{i}=1," for i in range(33)) + ")": "more than 32 keywords",
    "f() = 1": "only a name, an attribute or an item can be assigned",
    "y = x[]": "expected an index",
    "y = 1 2": "expected the end of the statement, not '2'",
    "y = 1  # raises ValuError": "an exception that scripts never raise",
    "y = 1  # fail io 0": "takes a number from 1",
    "y = " + "(" * 5000 + ")" * 5000: "nested more than 100 deep",
    "y = " + "-" * 5000 + "x": "nested more than 100 deep",
    "y = x" + "+x" * 5000: "nested more than 100 deep",
}


@pytest.mark.parametrize("line", REFUSED, ids=lambda line: line[:30])
def test_a_refusal_names_the_line_and_the_construct_and_nothing_runs(line):
    done = keel("run", "-", script=f"print(1)\n\n{line}\n")
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"<stdin>:3: ")
    assert REFUSED[line] in done.stderr.decode()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("x = 1\nprint(y)", "2: NameError: name 'y' is not defined"),
        ("open('f')", "1: NameError: name 'open' is not defined"),
        ("paddle.os.system('x')", "1: AttributeError: paddle has no attribute 'os' in Keel"),
        ("assert 1 > 2, [1, 'a']", "1: AssertionError: [1, 'a']"),
        ("x = {}['k']", "1: KeyError: 'k'"),
        ("x = {(1, np.nan): 2}", "1: TypeError: nan cannot be a dict's key"),
        ("x = np.bfloat16", "1: AttributeError: numpy has no attribute 'bfloat16' in Keel"),
        ("x = np.float8_e5m2", "1: AttributeError: numpy has no attribute 'float8_e5m2' in Keel"),
        ("x = -9223372036854775808 // -1", "1: OverflowError: an integer does not fit in 64 bits"),
        ("x = int('9223372036854775808')", "1: OverflowError: an integer does not fit in 64 bits"),
        ("x = int('18446744073709551619')", "1: OverflowError: an integer does not fit in 64 bits"),
        ("x = +paddle.ones([1])", "1: TypeError: a tensor has no unary +"),
        ("paddle.ones(" + "1, " * 40 + ")", "1: TypeError: ones: 40 arguments are too many"),
        ("assert 0, len", "1: TypeError: a function cannot be used as a value"),
        (
            "np.array([paddle.ones([], 'int8'), 1.5])",
            "1: TypeError: np.array() needs a dtype for this mix of dtypes",
        ),
        ("x = 2 ** 63", "1: OverflowError: an integer does not fit in 64 bits"),
        ("x = 1  # raises ValueError", "1: expected ValueError, but nothing was raised"),
        (
            "1 / 0  # raises KeyError",
            "1: expected KeyError, not ZeroDivisionError: division by zero",
        ),
        ("a = []\na.append([a])", "2: ValueError: a list cannot contain itself"),
        ("a = []\n" + "a = [a]\n" * 99, "65: ValueError: lists are nested more than 64 deep"),
        (
            "a = [0]\n" + "a = [a, a]\n" * 60 + "print(a)",
            "62: MemoryError: a list unfolds to too many entries",
        ),
        ("a = [0] * 2 ** 62", "1: MemoryError: a list is limited to 67108864 items"),
        (
            "print(paddle.zeros([6] * 15 + [0]))",
            "1: ValueError: even a summary of this tensor has over 1048576 elements",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_failure_names_its_line(script, message):
    assert error_of(script) == message


def test_a_printed_tensor_shows_a_write_through_its_view():
    script = (
        "x = paddle.zeros([2])\nx[0].add_(paddle.to_tensor(1.0, stop_gradient=False))\nprint(x)"
    )
    assert "stop_gradient=False" in output_of(script)


def test_a_memory_budget():
    script = "paddle.ones([1000])\npaddle.ones([1000, 1000])  # raises MemoryError"
    assert keel("run", "--memory", 1_000_000, "-", script=script).returncode == 0
    assert keel("run", "--memory", "1M", "-", script=script).returncode == 2


def test_a_run_stops_at_the_first_unexpected_error():
    done = keel("run", "-", script="1 / 0  # raises Exception\nprint(1)\n1 / 0\nprint(2)\n")
    assert (done.returncode, done.stdout) == (1, b"1\n")


SCRIPT = 'x = [1,  # é\n\t2]\n\n  # indented comment\ns = """a\nb"""\nprint(x, \\\n  [s])  \n1/0'


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.encode(),
        SCRIPT.encode("utf-8-sig"),
        SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.replace("\n", "\r").encode(),
        SCRIPT.encode() + b"\n \n\t\n",
    ],
)
def test_a_script_means_the_same_however_it_was_saved(saved):
    done = keel("run", "-", script=saved)
    assert done.stdout == b"[1, 2] ['a\\nb']\n"
    assert done.stderr.startswith(b"<stdin>:9: ZeroDivisionError")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_another_encoding_is_named_as_the_cause(encoding):
    assert (
        error_of(SCRIPT.encode(encoding)) == "1: this is not UTF-8 text; save the script as UTF-8"
    )


def test_canonical_form():
    script = (
        "import paddle.nn.functional as G, numpy\nfrom paddle import (ones as o, zeros,)\n"
        "a, b = c = ((1)), 0x10;del a, (b)  # prose; fail io 2 onward # raises OSError: why\n"
        'x[1:2, ::-1, ...] += (-1) ** -(2 + 3) * (not "é").f(k = 1e400)  #stale handle\n'
    )
    assert keel("run", "--canonical", "-", script=script).stdout.decode().splitlines() == [
        "import paddle.nn.functional as G, numpy",
        "from paddle import ones as o, zeros",
        "(a, b) = c = (1, 16)",
        "del a, b  # raises OSError; fail io 2 onward",
        r"x[1:2, ::-1, ...] += (-1) ** -(2 + 3) * (not '\xe9').f(k=1e999)  # stale handle",
    ]


def test_many_names_and_keys():
    count = 50_000
    script = "".join(f"v{i} = {i}\n" for i in range(count))
    script += "d = {" + "".join(f"{i << 32}: v{i}, " for i in range(count)) + "}\n"
    assert output_of(script + "print(len(d), d[7 << 32], d == d)") == f"{count} 7 True\n"


@pytest.mark.parametrize("parts", [("None", "..."), ("np.int8", "np.int16"), ("5e-324", "1")])
def test_many_keys_that_differ_little(parts):
    keys = "".join(f"({', '.join(key)}): 0, " for key in itertools.product(parts, repeat=15))
    assert output_of(f"print(len({{{keys}}}))") == f"{2**15}\n"


def test_keel_is_another_name_for_paddle():
    assert output_of("import keel\nprint(keel is paddle)") == "True\n"


def test_bytes_from_a_file(tmp_path):
    (tmp_path / "m").write_bytes(pickle.dumps({"a": b"\xffab", "b": b"\xffb", "w": np.ones(1)}))
    script = """
d = paddle.load("m")
a, b = d["a"], d["b"]
print(len(a), a < b, {a: 1, b: 2}[b], a)
list(a)  # raises TypeError
"""
    done = keel("run", "--dir", tmp_path, "-", script=script)
    assert (done.stdout, done.stderr) == (b"3 True 2 b'\\xffab'\n", b"")


def test_a_script_past_the_limit_is_refused():
    done = keel("run", "/dev/zero")
    assert (done.returncode, done.stderr) == (1, b"/dev/zero:1: a script is limited to 64 MiB\n")


def test_files_stay_below_the_directory(tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    (inside / "link").symlink_to(tmp_path)
    script = "x = paddle.ones([2])\npaddle.save(x, 'kept')\nprint(paddle.load('kept').tolist())\n"
    for path in ["../out", "link/out", tmp_path / "out"]:
        script += f"paddle.save(x, '{path}')  # raises OSError\n"
    for done in [
        keel("run", "--dir", inside, "-", script=script),
        keel("run", "-", script=script, cwd=inside),
    ]:
        assert (done.returncode, done.stdout) == (0, b"[1.0, 1.0]\n"), done.stderr
    assert (inside / "kept").exists()
    assert os.listdir(tmp_path) == ["inside"]


def test_a_terminal_gets_only_text():
    script = r"print('\x1b[2J\u202e', 'é\tb')"
    controller, terminal = pty.openpty()
    subprocess.run(
        [os.environ["KEEL"], "run", "-"], input=script.encode(), stdout=terminal, check=True
    )
    os.close(terminal)
    assert os.read(controller, 100).decode() == "\\x1b[2J\\u202e é\tb\r\n"
    os.close(controller)
    assert output_of(script) == "\x1b[2J\u202e é\tb\n"
    assert error_of(r"assert False, '\x1b[2J'") == r"1: AssertionError: \x1b[2J"


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([os.environ["KEEL"], "ops"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write to standard output" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "no command given"),
        (["walk"], 2, "unknown command 'walk'"),
        (["run"], 2, "run takes one script"),
        (["run", "--dir"], 2, "--dir needs a value"),
        (["run", "--fast", "-"], 2, "unknown option --fast"),
        (["run", "-x", "-"], 2, "unknown option -x"),
        (["run", "--canonical", "-xy", "-"], 2, "unknown option -x"),
        (["run", "--memory", "0", "-"], 2, "--memory takes a number of bytes, not '0'"),
        (["run", "--memory", "9" * 30, "-"], 2, "--memory takes a number of bytes"),
        (["ops", "--all"], 2, "unknown option --all"),
        (["ops", "paddle_exp"], 1, "no op named 'paddle_exp'"),
        (["ops", "a", "b"], 2, "at most one name"),
        (["run", "missing.py"], 1, "missing.py: No such file or directory"),
        (["run", "."], 1, "Is a directory"),
        (["run", "--dir", "missing", "-"], 1, "missing"),
        (["ops", "paddle.nn.functional.sum"], 1, "there is no op named"),
    ],
)
def test_exit_statuses(arguments, status, message):
    done = keel(*arguments)
    assert (done.returncode, done.stdout) == (status, b"")
    assert message in done.stderr.decode()


def test_ops_describes_one_op():
    described = keel("ops", "paddle.matmul").stdout.decode().splitlines()
    assert described[0] == "matmul(x, y, transpose_x=False, transpose_y=False)"
    assert described[2].endswith("Tensor.matmul(), x @ y")

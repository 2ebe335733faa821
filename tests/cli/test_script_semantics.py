"""Scripts mean what they mean in Python, and print what Python and NumPy print."""

import ast
import builtins
import contextlib
import io
import math
import random
import re
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
from script_support import keel, output_of

INTEGERS = ["0", "1", "2", "3", "-1", "-2", "7", "63", "64", "0x_fF", "0o17", "0b11", "1_000"]
EXTREMES = ["9223372036854775807", "-9223372036854775808", "9007199254740993", "3037000500"]
FLOATS = [
    "0.0",
    "-0.0",
    "0.5",
    "-2.5",
    "1e308",
    "5e-324",
    ".1",
    "3.",
    "1e999",
    "9007199254740992.0",
]
STRINGS = ["''", "'ab'", '"it\'s"', "'é€\\U0001f600'", r"'\t\x00\\\101'", r"r'\n'", "'a' 'b'"]
NUMERALS = ["' -12 '", "'1_0.5e-1'", "'-Infinity'", "'1e'", "'1__0'", "'+.'"]
ATOMS = INTEGERS * 2 + EXTREMES + FLOATS + STRINGS + NUMERALS + ["True", "False", "None", "a", "b"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
TESTS = ["==", "!=", "<", "<=", ">", ">=", "in", "not in", "and", "or"]
FUNCTIONS = ["len", "abs", "int", "float", "bool", "list", "tuple"]


def index(rng):
    bounds = [rng.choice(["", "", *INTEGERS[:7], *EXTREMES[:2]]) for _ in range(3)]
    return rng.choice([rng.choice(ATOMS), rng.choice(INTEGERS[:6]), ":".join(bounds)])


def expression(rng, depth):
    def part():
        return expression(rng, depth - 1)

    def parts():
        return "".join(part() + ", " for _ in range(rng.randrange(4)))

    forms = [
        lambda: rng.choice(ATOMS),
        lambda: f"{part()} {rng.choice(OPERATORS)} {part()}",
        lambda: f"({part()} {rng.choice(OPERATORS)} {part()})",
        lambda: f"{part()} {rng.choice(TESTS)} {part()}",
        lambda: f"({rng.choice(['-', '+', '~', 'not '])}{part()})",
        lambda: f"-{part()}",
        lambda: f"[{parts()}]",
        lambda: f"({parts()})",
        lambda: f"{{{rng.choice(ATOMS[:-2])}: {part()}, {rng.choice(ATOMS[:-2])}: {part()}}}",
        lambda: f"({part()})[{index(rng)}]",
        lambda: f"{rng.choice('ab')}[{index(rng)}]",
        lambda: f"{rng.choice(FUNCTIONS)}({part()})",
        lambda: f"{rng.choice(FUNCTIONS)}()",
    ]
    return rng.choice(forms if depth > 0 else forms[:1])()


def statement(rng):
    value = expression(rng, rng.randrange(1, 4))
    fresh = expression(rng, 1).replace("a[", "[1][").replace("b[", "[2][")
    return rng.choice(
        [
            *[f"c = {value}"] * 8,
            f"c, (d,) = {value}",
            f"a[{index(rng)}] = [{rng.choice(INTEGERS)}, 4]",
            f"b[{rng.choice(ATOMS[:-2])}] = {rng.choice(INTEGERS)}",
            f"del {rng.choice('ab')}[{index(rng)}]",
            f"a += {rng.choice(['(5, 6)', 'b', 'a', '3', STRINGS[3]])}",
            f"a *= {rng.choice(['0', '2', '1.5'])}",
            f"c = 5; c {rng.choice(OPERATORS)}= {rng.choice(INTEGERS[:7])}",
            f"assert {fresh}",
        ]
    )


class BeyondScripts(Exception):
    """Python has a value that scripts refuse, or would take long to compute."""


def within_limits(operator, left, right):
    grows = operator in ("Pow", "LShift") or not all(
        isinstance(x, int | float) for x in (left, right)
    )
    large = any(isinstance(x, int) and abs(x) > 1000 for x in (left, right))
    if (grows and large) or (operator == "Mod" and isinstance(left, str)):
        raise BeyondScripts
    if operator == "BitOr" and isinstance(left, dict):
        raise BeyondScripts
    tree = ast.BinOp(ast.Name("x", ast.Load()), getattr(ast, operator)(), ast.Name("y", ast.Load()))
    code = compile(ast.fix_missing_locations(ast.Expression(tree)), "", "eval")
    return fitted(eval(code, {"x": left, "y": right}))


def fitted(value):
    if isinstance(value, complex) or (isinstance(value, float) and math.isnan(value)):
        raise BeyondScripts  # two NaNs in lists are equal only if they are one object
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise OverflowError
    return value


class Guard(ast.NodeTransformer):
    """Gives Python 64-bit integers."""

    def call(self, name, *arguments):
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def visit_BinOp(self, node):
        operands = self.visit(node.left), self.visit(node.right)
        return self.call("within_limits", ast.Constant(type(node.op).__name__), *operands)

    def visit_Call(self, node):
        return self.call("fitted", self.generic_visit(node))

    visit_UnaryOp = visit_Call


def as_python_runs(line):
    """The lines for Keel, with the exception that Python raised, and what Python printed."""
    before = "a = [1, 2.5, 'x', [3], 1]; b = {1: 2, 'ab': 3, None: 4}; c = d = 0; alias = a"
    after = "print(a, b, [c], d, alias is a)"
    scope = {"within_limits": within_limits, "fitted": fitted}
    exec(before, scope)
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(
                compile(ast.fix_missing_locations(Guard().visit(ast.parse(line))), "", "exec"),
                scope,
            )
        fitted(scope["c"])
    except (BeyondScripts, SyntaxError):
        return "", ""
    except Exception as error:
        if "c = 5" in line or "unhashable type: 'slice'" in str(error):
            return "", ""
        line += f"  # raises {type(error).__name__}"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(after, scope)
    return f"{before}\n{line}\n{after}\n", printed.getvalue()


@pytest.mark.parametrize("seed", range(4))
def test_random_statements_agree_with_python(seed):
    rng = random.Random(seed)
    cases = [case for case in (as_python_runs(statement(rng)) for _ in range(2500)) if case[0]]
    script = "".join(lines for lines, _ in cases)
    assert len(cases) > 2000
    canonical = keel("run", "--canonical", "-", script=script).stdout
    for spelling in (script, canonical):
        done = keel("run", "-", script=spelling)
        printed = done.stdout.decode().splitlines(keepends=True)
        for (lines, expected), got in zip(cases, [*printed, done.stderr.decode()], strict=False):
            assert got == expected, lines
        assert (done.returncode, len(printed)) == (0, len(cases))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_corners_agree_with_python():
    script = (Path(__file__).parents[2] / "corpus/script/seed-corners").read_text()
    assert output_of(script) == ""
    names = {}
    for line in script.splitlines():
        raises = re.search(r"raises (\w+)$", line)
        with pytest.raises(getattr(builtins, raises[1])) if raises else contextlib.nullcontext():
            exec(line, names)


def test_floats_read_and_print_as_in_python():
    rng = random.Random(0)
    numbers = [2.0**power for power in range(-1074, 1024)] + [
        10.0**power for power in range(-9, 24)
    ]
    numbers += [struct.unpack("d", rng.randbytes(8))[0] for _ in range(3000)]
    numerals = [repr(x) for x in numbers] + [f"{x:.40e}" for x in numbers[::7]]
    numerals += [
        f"{rng.randrange(10**digits)}e{power}"
        for digits in range(13, 19)
        for power in range(-25, 26)
    ]
    halfway = "1.00000000000000011102230246251565404236316680908203125"
    numerals += [halfway + "0" * 900, halfway + "0" * 900 + "1", "0." + "0" * 900 + "1e901"]
    numerals += ["1" * 900 + "e-890", "1e99999999999999999999", "1e-99999999999999999999"]
    printed = output_of("".join(f"print(float('{numeral}'))\n" for numeral in numerals))
    assert printed.split() == [repr(float(numeral)) for numeral in numerals]


def test_integers_divide_with_one_rounding():
    rng = random.Random(0)
    pairs = [[rng.getrandbits(rng.randrange(50, 64)) + 1 for _ in "ab"] for _ in range(3000)]
    printed = output_of("".join(f"print(-{a} / {b})\n" for a, b in pairs))
    assert printed.split() == [repr(-a / b) for a, b in pairs]


def random_array(rng):
    shape = [rng.choice([0, *[1, 2, 3, 7, 12] * 4, 40]) for _ in range(rng.randrange(4))]
    dtype = rng.choice(["bool", "int8", "int64", "float16", "float32", "float32", "float64"])
    scale, digits = 10.0 ** rng.randrange(-6, 10), rng.choice([0, 2, 17])
    specials = rng.choice([[], [], [0.0, -0.0, math.nan, math.inf, -math.inf], [1e-300, 1e30]])
    values = [
        rng.choice([*specials, *[round(rng.uniform(-9, 9), digits) * scale] * 9])
        for _ in range(math.prod(shape))
    ]
    with np.errstate(all="ignore"):
        return np.array(values).astype(dtype).reshape(shape)


def test_arrays_print_as_in_numpy():
    rng = random.Random(0)
    arrays = [random_array(rng) for _ in range(400)]
    script = "nan = np.nan; inf = np.inf\n"
    for x in arrays:
        tensor = f"paddle.to_tensor(np.array({x.ravel().tolist()}, '{x.dtype}'))"
        made = (
            f"{tensor}.reshape({list(x.shape)})"
            if x.size
            else f"paddle.zeros({x.shape}, '{x.dtype}')"
        )
        script += f"x = {made}.numpy()\nprint(x, [x], x.shape, x.dtype, end=';')\n"
    printed = output_of(script).split(";")[:-1]
    for got, x in zip(printed, arrays, strict=True):
        assert got == f"{x!s} {[x]} {x.shape} {x.dtype}"


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('x = rrb"a"', b"not a string"),
        ("x = \x7f", b"U+007F"),
        ("import paddle\npaddle.to_tensor(paddle)", b"cannot be used as a value"),
        ("import paddle\npaddle.chunk(paddle.to_tensor(0), 0)", b"axis 0"),
    ],
)
def test_a_near_miss_is_named_for_what_it_is(script, words):
    assert words in keel("run", "-", script=script).stderr

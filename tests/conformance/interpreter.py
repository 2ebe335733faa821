"""Runs a script on Paddle or on Keel's Python module, and shows each op call to an observer.

Nothing is given to Python's own eval. A script reaches only the names in its `Vocabulary`, and only
files in the current directory.
"""

import ast
import contextlib
import io
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# The attributes of each module, of "Tensor" and of "TensorArray", as Keel's op table has them.
Vocabulary = dict[str, list[str]]

OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.MatMult: ("matmul", operator.matmul),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less_than", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater_than", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda item, owner: item in owner),
    ast.NotIn: ("not in", lambda item, owner: item not in owner),
    ast.USub: ("neg", operator.neg),
    ast.UAdd: ("clone", operator.pos),
    ast.Invert: ("bitwise_not", operator.invert),
    ast.Not: ("not", operator.not_),
}


@dataclass(frozen=True)
class Call:
    """An op and its arguments, among which the owner of a method or a property comes first."""

    op: str
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    spelling: str = "function"  # or "method", "property", "setter" or "operator"

    def make(self) -> Any:
        return self.function(*self.args, **self.keywords)

    def replacing(self, change: Callable[[Any], Any]) -> "Call":
        """With `change` applied to each argument, and to each item of those that have items."""

        def walk(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(walk, value))
            if isinstance(value, list) or type(value).__name__ == "TensorArray":
                return list(map(walk, value))
            return change(value)

        args = walk(self.args)
        keywords = {name: walk(value) for name, value in self.keywords.items()}
        return Call(self.op, self.function, args, keywords, self.spelling)


@dataclass(frozen=True)
class Module:
    path: str


class Refused(Exception):
    """Raised by an observer to end the statement."""


class Broken(BaseException):
    """An observer raised something else, which must not pass for the script's own error."""


def printed(*values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> str:
    out = io.StringIO()
    print(*values, sep=sep, end=end, file=out, flush=flush)
    return out.getvalue()


PREDEFINED = {
    "paddle": Module("paddle"),
    "np": Module("numpy"),
    "F": Module("paddle.nn.functional"),
    "print": Call("print", printed),
    "len": Call("__len__", len),
    "abs": Call("abs", abs),
    "bool": Call("__bool__", bool),
    "int": Call("__int__", int),
    "float": Call("__float__", float),
    "list": Call("list", list),
    "tuple": Call("tuple", tuple),
}


def check_path(call: Call) -> None:
    position = {"save": 1, "load": 0}.get(call.op)
    if position is not None:
        path = call.args[position] if position < len(call.args) else call.keywords.get("path")
        if not (isinstance(path, str) and re.fullmatch(r"\w[\w.-]*", path)):
            raise OSError("a script's files have plain names")


def method(name: str) -> Callable[..., Any]:
    return lambda owner, /, *args, **keywords: getattr(owner, name)(*args, **keywords)


class Interpreter:
    def __init__(self, library: Any, vocabulary: Vocabulary, observe: Callable[[Call], Any]):
        self.library = library
        self.vocabulary = vocabulary
        self.observe = observe
        self.variables: dict[str, Any] = {}
        self.line = 0

    def run(self, script: str) -> None:
        """Carries on after a statement that raises."""
        for statement in ast.parse(script).body:
            self.line = statement.lineno
            with contextlib.suppress(Exception):
                self.execute(statement)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.library.Tensor)

    def is_array(self, value: Any) -> bool:
        """In Paddle's eager mode, a tensor array is a list."""
        return isinstance(value, list | getattr(self.library, "TensorArray", list))

    def call(self, call: Call) -> Any:
        check_path(call)
        if call.spelling == "operator" and not any(map(self.is_tensor, call.args)):
            return call.make()
        try:
            return self.observe(call)
        except Refused:
            raise
        except Exception as error:
            raise Broken(f"line {self.line}") from error

    def item(self, name: str, owner: Any, *args: Any) -> Any:
        call = Call(name, getattr(operator, name), (owner, *args), spelling="method")
        return self.call(call) if self.is_tensor(owner) or self.is_array(owner) else call.make()

    def member(self, module: Module, name: str) -> Any:
        if f"{module.path}.{name}" in self.vocabulary:
            return Module(f"{module.path}.{name}")
        if name not in self.vocabulary[module.path]:
            raise AttributeError(name)
        root = np if module.path == "numpy" else self.library
        find = operator.attrgetter(".".join([*module.path.split(".")[1:], name]))
        if name in self.vocabulary["constants"]:
            return find(root)
        return Call(name, lambda *args, **keywords: find(root)(*args, **keywords))

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Module):
            return self.member(owner, name)
        tensor = self.is_tensor(owner) or isinstance(owner, np.ndarray | np.generic)
        if tensor and name in self.vocabulary["properties"]:
            return self.call(Call(name, operator.attrgetter(name), (owner,), spelling="property"))
        kind = "Tensor" if tensor else "TensorArray" if self.is_array(owner) else None
        if kind is None or name not in self.vocabulary[kind]:
            raise AttributeError(name)
        return Call(name, method(name), (owner,), spelling="method")

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        return self.call(Call(*OPERATORS[type(symbol)], operands, spelling="operator"))

    def evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.variables[name] if name in self.variables else PREDEFINED[name]
            case ast.List(items):
                return list(map(self.evaluate, items))
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.Dict(keys, values):
                return {
                    self.evaluate(k): self.evaluate(v) for k, v in zip(keys, values, strict=True)
                }
            case ast.Slice(start, stop, step):
                return slice(*map(self.evaluate, (start, stop, step)))
            case ast.Attribute(owner, name):
                return self.attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                return self.item("__getitem__", self.evaluate(owner), self.evaluate(index))
            case ast.UnaryOp(symbol, operand):
                return self.operate(symbol, self.evaluate(operand))
            case ast.BinOp(left, symbol, right):
                return self.operate(symbol, self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(symbol, operands):
                return self.first_that_is(
                    isinstance(symbol, ast.Or), map(self.evaluate, operands), len(operands)
                )
            case ast.Compare(_, symbols):
                return self.first_that_is(False, self.comparisons(node), len(symbols))
            case ast.Call(function, args, keywords):
                callee = self.evaluate(function)
                if not isinstance(callee, Call):
                    raise TypeError("not callable")
                given = (*callee.args, *map(self.evaluate, args))
                named = {str(keyword.arg): self.evaluate(keyword.value) for keyword in keywords}
                return self.call(Call(callee.op, callee.function, given, named, callee.spelling))
        raise SyntaxError(ast.dump(node))

    @staticmethod
    def first_that_is(truth: bool, values: Iterator[Any], count: int) -> Any:
        """Or else the last, whose truth is not asked for."""
        return next(v for i, v in enumerate(values, 1) if i == count or bool(v) == truth)

    def comparisons(self, node: ast.Compare) -> Iterator[Any]:
        left = self.evaluate(node.left)
        for symbol, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand)
            yield self.operate(symbol, left, right)
            left = right

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                for part, item in list(zip(parts, value, strict=True)):
                    self.assign(part, item)
            case ast.Subscript(owner, index):
                self.item("__setitem__", self.evaluate(owner), self.evaluate(index), value)
            case ast.Attribute(owner, name) if name in self.vocabulary["setters"]:
                tensor = self.evaluate(owner)
                if self.is_tensor(tensor):
                    setter = Call(
                        name, lambda x, v: setattr(x, name, v), (tensor, value), {}, "setter"
                    )
                    self.call(setter)

    def delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name(name):
                del self.variables[name]
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self.delete(part)
            case ast.Subscript(owner, index):
                del self.evaluate(owner)[self.evaluate(index)]

    def execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AugAssign(target, symbol, value):
                left = self.evaluate(target)
                result = self.operate(symbol, left, self.evaluate(value))
                if isinstance(left, list) and isinstance(result, list):
                    left[:], result = result, left
                self.assign(target, result)
            case ast.Delete(targets):
                self.delete(ast.Tuple(targets))
            case ast.Import(aliases):
                for alias in aliases:
                    path = alias.name if alias.asname else alias.name.split(".")[0]
                    self.variables[alias.asname or path] = Module(re.sub("^keel", "paddle", path))
            case ast.ImportFrom(str(path), aliases):
                module = Module(re.sub("^keel", "paddle", path))
                for alias in aliases:
                    self.variables[alias.asname or alias.name] = self.member(module, alias.name)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assert(test):
                self.call(Call("__bool__", bool, (self.evaluate(test),), spelling="operator"))

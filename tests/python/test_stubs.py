"""The stubs that the build writes are sound, and describe the module that they lie beside."""

import ast
import importlib
import pathlib
import shutil

import pytest

import keel
from keel._table import MODULES

PACKAGE = pathlib.Path(keel.__file__).parent

PROGRAM = """
import keel as paddle
import keel.nn.functional as F
from typing import assert_type

@paddle.no_grad()
def predict(x: paddle.Tensor) -> paddle.Tensor:
    return F.softmax(2 * x @ x.exp() + 1, axis=-1)[0]

x = paddle.to_tensor([[1.0]], dtype=paddle.float32)
x.stop_gradient = False
assert_type(predict(x), paddle.Tensor)
assert_type(x.reshape(1, 1).shape, list[int])
assert_type(x.grad, paddle.Tensor | None)
assert_type(paddle.tensor.create_array("float32"), paddle.TensorArray)
x.exp(axis=1)  # type: ignore[call-arg]
F.relu("text")  # type: ignore[arg-type]
"""


def declared(node):
    names = (getattr(item, "name", None) or getattr(item, "target", None) for item in node.body)
    return {getattr(name, "id", name) for name in names if name}


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("name", MODULES.values())
def test_every_name_is_declared(name):
    module = importlib.import_module("keel._keel" if name == "keel" else name)
    stub = ast.parse(
        PACKAGE.joinpath(*module.__name__.split(".")[1:]).with_suffix(".pyi").read_text()
    )
    assert public(declared(stub)) == public(vars(module))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and node.name in vars(module):
            assert public(declared(node)) == public(vars(getattr(module, node.name)))


def test_mypy_accepts_right_use_and_refuses_wrong(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(PACKAGE, "keel", ignore=shutil.ignore_patterns("*.so"))
    report, errors, status = api.run(["--strict", "-c", PROGRAM])
    assert status == 0, report + errors

"""The digits example learns, and Paddle, if it is installed, agrees with it."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import digits
import pytest

import keel

needs_paddle = pytest.mark.skipif(
    importlib.util.find_spec("paddle") is None, reason="Paddle is not installed"
)


def under_paddle(directory, expression):
    """The value of an expression in the example, with its imports changed to Paddle."""
    source = Path(digits.__file__).read_text().replace("import keel", "import paddle")
    (directory / "digits.py").write_text(source)
    program = f"from digits import *; import itertools, json; print(json.dumps({expression}))"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=directory, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def trained():
    weights = digits.initial_weights()
    losses = list(digits.train(weights, digits.load_examples()[0]))
    return weights, losses


def test_it_reads_digits_that_it_has_not_seen(trained):
    assert digits.accuracy(trained[0], digits.load_examples()[1]) >= 0.97


@needs_paddle
def test_the_first_losses_match_paddles(trained, tmp_path):
    steps = "list(itertools.islice(train(initial_weights(), load_examples()[0]), 50))"
    assert trained[1][:50] == pytest.approx(under_paddle(tmp_path, steps), abs=1e-3, rel=0)


@needs_paddle
def test_paddle_predicts_the_same_from_the_checkpoint(trained, tmp_path):
    keel.save(trained[0], str(tmp_path / "digits.pdparams"))
    scores = "predict(paddle.load('digits.pdparams'), load_examples()[1][0]).flatten().tolist()"
    ours = digits.predict(trained[0], digits.load_examples()[1][0]).flatten().tolist()
    assert ours == pytest.approx(under_paddle(tmp_path, scores), abs=1e-4, rel=0)

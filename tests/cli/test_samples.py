"""Real files that Paddle wrote, from $KEEL_SAMPLES."""

import csv
import hashlib
import json
import os
from pathlib import Path

import pytest
from checkpoint_support import listed, read_safetensors, succeeds
from script_support import keel

SAMPLES = Path(os.environ.get("KEEL_SAMPLES", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("KEEL_SAMPLES"), reason="KEEL_SAMPLES is not set"
)


def test_every_tensor_is_as_expected(tmp_path):
    expected = {"pickle-empty-opt/rec.pdopt": {}, "pickle4-checkpoint/latest.pdstates": {}}
    with (SAMPLES / "expected.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            described = row["dtype"], json.loads(row["shape"]), row["sha256"]
            expected.setdefault(row["checkpoint"], {})[row["tensor"]] = described
    assert len(expected) > 2
    out = tmp_path / "out.safetensors"
    for checkpoint, tensors in expected.items():
        succeeds("convert", "--force", SAMPLES / checkpoint, out)
        arrays, _ = read_safetensors(out)
        found = {
            name: (t["dtype"], t["shape"], hashlib.sha256(arrays[name].tobytes()).hexdigest())
            for name, t in listed(SAMPLES / checkpoint).items()
        }
        assert found == tensors


def test_streams_save_again_byte_for_byte(tmp_path):
    records = list(SAMPLES.glob("v[01]-*/fc_*"))
    combined = list(SAMPLES.glob("v2-*/*.pdiparams"))
    assert records
    assert combined
    for file in records + combined:
        (tmp_path / "in").write_bytes(file.read_bytes())
        suffix = "_combine" if file in combined else ""
        script = f"import paddle\npaddle.ops.save{suffix}(paddle.ops.load{suffix}('in'), 'out')"
        succeeds("run", "--dir", tmp_path, "-", script=script)
        assert (tmp_path / "out").read_bytes() == file.read_bytes()
        options = "--force", "--lossy", "--to", "stream"
        assert keel("convert", *options, file, tmp_path / "converted").returncode == 0
        assert (tmp_path / "converted").read_bytes() == file.read_bytes()

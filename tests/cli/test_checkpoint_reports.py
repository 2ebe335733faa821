"""What `keel inspect` and `keel diff` say of unusual checkpoints."""

import json
import os
import pickle
import zipfile
from io import BytesIO

import numpy as np
import pytest
from checkpoint_support import W, fails, listed, pickled, put, record, succeeds, zipped
from script_support import keel


def differences(folder, a, b, *options):
    for name, value in {"A": a, "B": b}.items():
        put(folder / name, value if isinstance(value, bytes) else pickle.dumps(value))
    done = keel("diff", *options, "A", "B", cwd=folder)
    assert (done.returncode, done.stderr) == (bool(done.stdout), b"")
    return done.stdout.decode().splitlines()[:-1]


def damaged_npz(path):
    """Its headers are sound, and its last element fails the checksum."""
    member = BytesIO()
    np.save(member, np.full(1 << 16, 7, "u1"))
    data = zipped(path, {"w.npy": member.getvalue()}, zipfile.ZIP_STORED).read_bytes()
    return put(path, data.replace(b"\7PK", b"\6PK"))


def test_long_things_are_cut_short(tmp_path):
    values = {f"v{i}": i for i in range(21)}
    state = {"n" * 81: np.zeros(1, "u1"), "note": "x" * 200, **values}
    lines = succeeds("inspect", pickled(tmp_path / "m", state)).splitlines()
    assert lines[0].startswith("name  dtype")
    assert lines[1].split() == ["n" * 81, "uint8", "[1]", "1", "B"]
    assert lines[3] == "paddle-pickle: 1 tensor, 1 element, 1 B"
    assert lines[5] == f"note = '{'x' * 99}..."
    assert lines[-2:] == ["v18 = 18", "and 2 more values"]


def test_sizes_have_units(tmp_path):
    path = pickled(tmp_path / "m", {"a": np.zeros(1536, "u1"), "b": np.zeros(1 << 18, "f4")})
    rows = succeeds("inspect", path).splitlines()[1:3]
    assert [row.split()[-2:] for row in rows] == [["1.5", "KiB"], ["1.0", "MiB"]]


def test_a_lod_is_whole_only_in_json(tmp_path):
    lod = [[0, 9], list(range(10))]
    path = put(tmp_path / "x", record(np.zeros(9, "f4"), lod))
    assert listed(path)["x"]["lod"] == lod
    assert "lod [[0, 9], [0, 1, 2, 3, 4, 5, 6, 7, ...]]\n" in succeeds("inspect", path)
    assert succeeds("verify", path).endswith(", 1 tensor\n")


def test_a_value_without_a_name(tmp_path):
    assert succeeds("inspect", pickled(tmp_path / "m", "alone")).endswith("\n\n'alone'\n")


def test_a_name_that_is_not_text(tmp_path):
    path = put(tmp_path / os.fsdecode(b"\xff\x7f"), record(W))
    assert json.loads(succeeds("inspect", "--json", path))["tensors"][0]["name"] == "\ufffd\x7f"
    assert "\n\\xff\\x7f  float32" in succeeds("inspect", path)


def test_what_reorders_text_is_escaped(tmp_path):
    path = pickled(tmp_path / "m", {"\u061c\u200e\u200f\u2066\u2069\u206a": W})
    assert "\\u061c\\u200e\\u200f\\u2066\\u2069\u206a" in succeeds("inspect", path)


def test_statistics_of_many_and_of_complex_elements(tmp_path):
    z = np.array([3 + 4j, complex(0, np.nan), -1], "c8")
    found = listed(
        pickled(tmp_path / "m", {"many": np.arange(10001, dtype="i4"), "z": z}), "--stats"
    )
    assert [found["many"][key] for key in ("min", "max", "mean")] == [0, 10000, 5000]
    assert [found["z"][key] for key in ("min", "max", "nan")] == [1, 5, 1]


def test_damaged_elements_fail_what_reads_them(tmp_path):
    damaged = damaged_npz(tmp_path / "m.npz")
    sound = pickled(tmp_path / "sound", {"w": np.full(1 << 16, 7, "u1")})
    assert list(listed(damaged)) == ["w"]
    for command in (["inspect", "--stats"], ["diff", sound]):
        assert "m.npz" in fails(*command, damaged)
    assert "m.npz" in fails("diff", damaged, sound)


def test_diff_names_the_file_that_is_missing(tmp_path):
    pickled(tmp_path / "A", W)
    assert "gone" in fails("diff", "A", "gone", cwd=tmp_path)
    assert "gone" in fails("diff", "--tensors-only", "gone", "A", cwd=tmp_path)


@pytest.mark.parametrize(
    ("a", "b", "line"),
    [
        (1, "1", "1 against '1'"),
        (b"ab", b"ac", "b'ab' against b'ac'"),
        (1, 12, "1 against 12"),
        (np.inf, 1.0, "inf against 1.0"),
        ([1], [1, 2], "[1] against [1, 2]"),
        ([1], (1,), "[1] against (1,)"),
        (np.zeros(1), np.full(1, np.inf), "1 of 1 elements differ, by up to inf at [0]"),
        (np.full(1, np.nan), np.zeros(1), "1 of 1 elements differ, by up to inf at [0]"),
        (np.array([3 + 4j]), np.zeros(1), "1 of 1 elements differ, by up to 5 at [0]"),
        (np.zeros(2, "c8"), np.array([1, 2j]), "2 of 2 elements differ, by up to 2 at [1]"),
    ],
)
def test_one_difference(tmp_path, a, b, line):
    same = {"empty": np.zeros((0, 2))}
    found = differences(tmp_path, {"x": a, **same}, {"x": b, **same}, "--ignore-dtype")
    assert found == [f"x: {line}"]


def test_names_that_only_one_side_has(tmp_path):
    assert differences(tmp_path, {"a": W}, {"a": W, "z": W}) == ["z: only in B"]
    assert differences(tmp_path, {"a": W, "z": W}, {"a": W}) == ["z: only in A"]
    assert differences(tmp_path, {"w": W}, W) == []


def test_items_of_one_name_are_paired_in_order(tmp_path):
    def state(last):
        return {"a.b.c": 1, "a": {"b.c": W, "b": {"c": last}}}

    assert differences(tmp_path, state(2), state(3)) == ["a.b.c: 2 against 3"]


@pytest.mark.parametrize("other", [[[0, 1, 2]], [[0, 2]]])
def test_lods_differ_in_length_or_offsets(tmp_path, other):
    assert differences(tmp_path, record(W, [[0, 0, 2]]), record(W, other)) == ["A: the LoD differs"]


@pytest.mark.parametrize("tolerance", ["", "1x", "inf"])
def test_a_tolerance_is_a_finite_number(tolerance):
    assert "a number from 0 up" in fails("diff", "--rtol", tolerance, "a", "b", status=2)


def test_a_file_may_be_called_like_an_option(tmp_path):
    pickled(tmp_path / "-h", W)
    assert succeeds("verify", "-h").startswith("usage: keel verify")
    assert succeeds("verify", "--", "-h", cwd=tmp_path).startswith("-h: ok")

"""Files that differ from a good one in a single field: each side of each rule of the readers."""

import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
from checkpoint_support import (
    W,
    fails,
    listed,
    pickled,
    put,
    raw_safetensors,
    read_safetensors,
    succeeds,
    torch_view,
    unpack_seed,
    write_safetensors,
    zipped,
)


class Raw(bytes):
    """Opcodes that push one value."""


def value(item):
    if isinstance(item, Raw):
        return item
    if type(item) is tuple:
        return Raw(b"(" + b"".join(map(value, item)) + b"t")
    return Raw(pickle.dumps(item, 3)[2:-1])


def name(dotted):
    return Raw(b"c%s\n%s\n" % tuple(dotted.encode().rsplit(b".", 1)))


def call(dotted, *arguments):
    return Raw(name(dotted) + value(arguments) + b"R")


def whole(item):
    return b"\x80\3" + value(item) + b"."


def dtype(code, order="<"):
    return Raw(call("numpy.dtype", code) + value((3, order, None, None, None, -1, -1, 0)) + b"b")


def scalar(*arguments):
    return call("numpy.core.multiarray.scalar", *arguments)


def from_buffer(data, *order):
    return call("numpy.core.numeric._frombuffer", data, dtype("u1"), (1, 2), *order)


def storage(kind="Float", count=2):
    return Raw(value(("storage", name(f"torch.{kind}Storage"), "0", "cpu", count)) + b"Q")


def view(*flags, of=None):
    return call("torch._utils._rebuild_tensor_v2", of or storage(), 0, (1,), (1,), 0, {}, *flags)


def archive(path, item):
    return zipped(path, {"m/data.pkl": whole(item), "m/data/0": struct.pack("<2f", 1, 2)})


def converted(path):
    """The file as Python sees it, once Keel has made it an ordinary pickle."""
    succeeds("convert", path, path.with_suffix(".pdparams"))
    return pickle.loads(path.with_suffix(".pdparams").read_bytes())


def brief(parameter):
    return repr(parameter)[:40]


LONG = "x" * 70_000
REBUILD = "torch._tensor._rebuild_from_type_v2"


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (call("builtins.tuple"), ()),
        (call("builtins.tuple", [1, 2]), (1, 2)),
        (call("builtins.bytes"), b""),
        (call("builtins.bytearray", b"ab"), b"ab"),
        (call("builtins.bytes", LONG.encode()), LONG.encode()),
        (call("builtins.dict", [(1, True), [2, False]]), {1: True, 2: False}),
        (call("torch.device", "cuda", 1), "cuda:1"),
        (scalar(dtype("U2", ">"), "é\U0010ffff".encode("utf-32-be")), "é\U0010ffff"),
        (scalar(dtype("U1"), "\ue000".encode("utf-32-le")), "\ue000"),
        (Raw(b"K\1(0"), 1),
        ("\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff", None),
        ({1e300: 0, -1e300: 1, -(2.0**63): 2, 2.0**63: 3, (1, 2): 4, (2, 2): 5}, None),
    ],
    ids=brief,
)
def test_what_a_pickle_may_build(tmp_path, item, expected):
    assert converted(put(tmp_path / "m", whole(item))) == (item if expected is None else expected)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (call("builtins.tuple", (), ()), "builtins.tuple"),
        (call("builtins.list", 1), "builtins.list"),
        (call("builtins.dict", [1]), "builtins.dict"),
        (call("builtins.dict", [(1,)]), "builtins.dict"),
        (call("builtins.bytes", LONG), "builtins.bytes"),
        (call("builtins.eval", "data", {"data": 1, "more": 2}), "builtins.eval"),
        (call("builtins.eval", "data", []), "builtins.eval"),
        (call("torch.device", "x" * 32, 0), "torch.device"),
        (call("torch.device", "cpu", "0"), "torch.device"),
        (call(REBUILD, 1, 2, 3), REBUILD),
        (call(REBUILD, 1, 2, 3, 4), REBUILD),
        (call(REBUILD, name("builtins.list"), 2, (), 4), REBUILD),
        (call("numpy.core.multiarray._reconstruct", name("builtins.list"), 0, 0), "_reconstruct"),
        (call("torch._utils._rebuild_tensor_v3", *[0] * 6, name("torch.int8")), "_v3"),
        (name("torch.serialization._get_layout"), "dense tensors"),
        (from_buffer(LONG, "C"), "not the 2 bytes"),
        (from_buffer(b"ab", "K", (0, 0)), "_frombuffer"),
        (from_buffer(b"ab", "K", (0, 2)), "_frombuffer"),
        (from_buffer(b"ab", "K", (0, -1)), "_frombuffer"),
        (scalar(dtype("U1"), 1), "scalar"),
        (scalar(dtype("U1"), b"abc"), "scalar"),
        (scalar(dtype("U1"), struct.pack("<I", 0xD800)), "not Unicode"),
        (scalar(dtype("U1"), struct.pack("<I", 0x110000)), "not Unicode"),
        (dtype(""), "dtype ''"),
        (Raw(b"}(NNNNu"), "'None' occurs twice"),
        (Raw(b"}(\x88N\x88Nu"), "'True' occurs twice"),
        (Raw(b"}(\x89N\x89Nu"), "'False' occurs twice"),
    ],
    ids=brief,
)
def test_what_a_pickle_may_not_build(tmp_path, item, words):
    assert words in fails("verify", put(tmp_path / "m", whole(item)))


@pytest.mark.parametrize("pair", [(1, 0), (LONG.encode(), 0), ("w", 0, 2), ("w", 1)], ids=brief)
def test_only_a_name_and_an_array_are_paddles_tensor(tmp_path, pair):
    array = from_buffer(b"ab", "C")
    second = array if pair[1] == 0 else call("builtins.tuple", ("v", array))
    path = put(tmp_path / "m", whole(call("builtins.tuple", (pair[0], second, *pair[2:]))))
    assert list(listed(path)) == ["1"]


@pytest.mark.parametrize("other", [1, W, W.ravel().astype("f8")], ids=["number", "rank", "dtype"])
def test_the_slices_of_a_split_array_are_alike(tmp_path, other):
    table = {"w": {"OriginShape": (12,), "slices": ["a", "b"]}}
    path = pickled(tmp_path / "m", {"a": W.ravel(), "b": other, "UnpackBigParamInfor@@": table})
    assert "slice 1 of it is missing or unlike" in fails("verify", path)


def test_scattered_rows_may_be_longer_than_the_buffer(tmp_path):
    base = np.arange(6 << 19).astype("i2").reshape(6, -1)
    rows = torch_view(0, base[::5].shape, (5 * base.shape[1], 1), count=base.size)
    path = zipped(tmp_path / "m.pt", {"m/data.pkl": rows, "m/data/0": base.tobytes()})
    succeeds("convert", path, tmp_path / "m.npy")
    assert (tmp_path / "m.npy").read_bytes().partition(b"\n")[2] == base[::5].tobytes()


def test_pytorchs_signs(tmp_path):
    for flags, expected in [("neg", -1 - 2j), ("conj", 1 - 2j), ("conj neg", -1 + 2j)]:
        signs = dict.fromkeys(flags.split(), True)
        path = archive(tmp_path / "m", view(signs, of=storage("ComplexFloat", 1)))
        succeeds("convert", "--force", path, tmp_path / "m.npy")
        assert np.load(tmp_path / "m.npy").tolist() == [expected]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (view({"other": True}), "flag"),
        (view({"neg": 1}), "flag"),
        (view(Raw(b"}(" + (value("neg") + b"\x88") * 3 + b"u")), "flag"),
        (view({"neg": True}, of=storage("Int")), "flag"),
        (view(of=storage(count=2**62)), "has 8 bytes"),
        ((view(), view(of=storage("Int"))), "two dtypes"),
    ],
    ids=brief,
)
def test_pytorchs_views(tmp_path, item, words):
    assert words in fails("verify", archive(tmp_path / "m", item))


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}" % ("1," * 17),
        "{'descr': '<f4', 'fortran_order': None, 'shape': ()}",
        "{'descr': '<f4' 'fortran_order': False, 'shape': ()}",
        "{'fortran_order': False, 'shape': ()}",
        "{'descr': '<f4', 'shape': ()}",
        "{'descr': '<f4', 'fortran_order': False}",
    ],
)
def test_a_npy_header_has_all_three_fields(tmp_path, header):
    data = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(4)
    assert "header is damaged" in fails("verify", put(tmp_path / "m", data))


@pytest.mark.parametrize(("size", "word"), [(89, "shorter"), (91, "longer")])
def test_data_must_inflate_to_its_declared_size(tmp_path, size, word):
    np.save(tmp_path / "w.npy", np.zeros(90, "u1"))
    header = (tmp_path / "w.npy").read_bytes()[:-90]
    path = zipped(tmp_path / "m", {"w.npy": header + bytes(size)}, zipfile.ZIP_DEFLATED)
    sizes = (struct.pack("<IH", len(header) + count, len("w.npy")) for count in (size, 90))
    put(path, path.read_bytes().replace(*sizes))
    assert f"{word} than its declared" in fails("verify", path)


def test_an_archive_with_many_ends_is_not_read_once_for_each(tmp_path):
    data = zipped(tmp_path / "m", {f"{n:0200}.npy": "" for n in range(400)}).read_bytes()
    assert "records overlap" in fails("inspect", put(tmp_path / "m", data + data[-22:] * 50))


ROWS = {"rows": np.arange(2), "height": 5, "value": W}


def test_selected_rows_are_one_record_in_any_order(tmp_path):
    succeeds(
        "convert", pickled(tmp_path / "m", dict(reversed(ROWS.items()))), tmp_path / "m.pdiparams"
    )
    assert list(listed(tmp_path / "m.pdiparams")) == ["0.rows", "0.value"]


@pytest.mark.parametrize(
    "change",
    [
        {"height": 5.0},
        {"rows": 1},
        {"value": 1},
        {"rows": np.arange(2, dtype="i4")},
        {"rows": np.arange(3)},
        {"rows": np.array(0)},
        {"value": np.array(0.0)},
    ],
    ids=str,
)
def test_what_only_resembles_selected_rows_loses_its_height(tmp_path, change):
    assert "--lossy" in fails(
        "convert", pickled(tmp_path / "m", ROWS | change), tmp_path / "m.pdiparams"
    )


@pytest.mark.parametrize(
    "other",
    [
        ["bytes", 1],
        ["bytes", "0"],
        ["float"],
        ["float", "1"],
        ["int"],
        ["int", 1],
        ["dict", ["tensor"], 1],
        ["dict", ["list"], 1],
        ["dict", {}, 1],
    ],
    ids=str,
)
def test_a_damaged_structure_is_only_metadata(tmp_path, other):
    def beside(other):
        structure = json.dumps({"w": ["tensor"], "other": other})
        return write_safetensors(tmp_path / "m", {"w": W}, {"keel.structure": structure})

    assert converted(beside(["float", 0]))["other"] == 0
    assert "metadata 'keel.structure'" in fails("convert", beside(other), tmp_path / "m.npz")


def test_safetensors_metadata(tmp_path):
    assert not listed(raw_safetensors(tmp_path / "m", {"__metadata__": None}))
    for header in ({"__metadata__": []}, b'{"__metadata__":{},"__metadata__":{}}'):
        assert "one object of strings" in fails("verify", raw_safetensors(tmp_path / "m", header))
    metadata = {"format": "pt", "keel.structure": '{"w":["tensor"],"n":1}'}
    succeeds(
        "convert", write_safetensors(tmp_path / "m", {"w": W}, metadata), tmp_path / "m.safetensors"
    )
    assert read_safetensors(tmp_path / "m.safetensors")[1] == metadata


def test_a_header_past_the_limit_is_not_read(tmp_path):
    path = put(tmp_path / "m", struct.pack("<Q", 1 << 30) + b"{")
    os.truncate(path, 8 + (1 << 30))
    assert "past the limit" in fails("inspect", path)


def test_a_stranger_is_known_by_its_name(tmp_path):
    assert "ONNX" in fails("verify", put(tmp_path / "m.onnx", b"\x08\x07\x12 and so on"))
    assert "Paddle program" in fails("verify", unpack_seed("model-records", tmp_path) / "__model__")


def test_a_shard_is_a_dict_of_tensors(tmp_path):
    put(tmp_path / "m.index.json", b'{"weight_map": {"w": "shard"}}')
    pickled(tmp_path / "shard", [W])
    assert "shard" in fails("verify", tmp_path / "m.index.json")
    put(tmp_path / "shard", b'{"weight_map": {"w": "shard"}}')
    assert "JSON" in fails("verify", tmp_path / "m.index.json")
    np.savez(tmp_path / "shard.npz", w=W)
    put(tmp_path / "m.index.json", b'{"weight_map": {"w": "shard.npz"}}')
    assert list(listed(tmp_path / "m.index.json")) == ["w"]

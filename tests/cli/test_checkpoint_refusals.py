"""Files that are damaged, hostile or not checkpoints each get one message that names the cause."""

import collections
import gzip
import io
import json
import os
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from checkpoint_support import (
    SEEDS,
    Call,
    W,
    fails,
    listed,
    pickled,
    put,
    raw_safetensors,
    record,
    succeeds,
    torch_view,
    unpack_seed,
    write_safetensors,
    zipped,
)


def refusal(tmp_path, data):
    return fails("verify", put(tmp_path / "file", data))


def npy(header, data=b"", version=b"\1\0"):
    return b"\x93NUMPY" + version + struct.pack("<H", len(header)) + header.encode() + data


def array(shape, descr="<f4"):
    return f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}}}"


def doubled(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


def holding_itself():
    value = []
    value.append(value)
    return value


SPLIT = {"w": {"OriginShape": (7,), "slices": ["w@@.0"]}}

REFUSALS = [
    (b"", "empty"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    (b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>404</title>", "HTML page"),
    (b'{"error": "not found"}', "JSON"),
    (b'{"base_code": {"magic": "pir"}}', "Paddle program"),
    (b'{"a":' + b"[" * 1000, "nested more than"),
    (gzip.compress(b"x"), "gzip"),
    (tarfile.TarInfo("m").tobuf(), "tar archive"),
    (b"some other text", "not a checkpoint"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "legacy format"),
    (pickle.dumps({"a": 1}, 0), "protocol 0 or 1"),
    # Pickles.
    (b"cposix\ngetpid\n(tR.", "posix.getpid, which is not data"),
    (b"\x80\x02(iposix\ngetpid\n.", "posix.getpid"),
    (b"\x80\x02N0cnumpy\ndtype.__class__\n.", "state_dict() instead (at byte 4)"),
    (pickle.dumps({"w": W, "x": Call(os.getpid)}), "posix.getpid"),
    (pickle.dumps(Call(eval, "1 + 1")), "builtins.eval"),
    (pickle.dumps(Call(eval, "data", {"data": 1})), "builtins.eval"),
    (pickle.dumps(Call(np.ndarray, (1 << 40,))), "numpy.ndarray"),
    (pickle.dumps(Call(bytearray, 1 << 40)), "builtins.bytearray"),
    (pickle.dumps(collections.OrderedDict), "collections.OrderedDict"),
    (pickle.dumps(np.array([None])), "Python objects"),
    (pickle.dumps(W.dtype), "bare dtype"),
    (pickle.dumps(1 << 1000), "up to 200 digits"),
    (pickle.dumps(np.array(["a"])), "arrays of strings"),
    (pickle.dumps(Call(int, "1")), "builtins.int"),
    (b"\x80\x02ctorch._utils\n_rebuild_sparse_tensor\n.", "dense tensors"),
    (pickle.dumps(doubled(40)), "past the limit"),
    (pickle.dumps(doubled(70)), "nested more than 64"),
    (pickle.dumps(holding_itself()), "holds itself"),
    (pickle.dumps(1) + b"x", "1 bytes follow"),
    (pickle.dumps({"w": W})[:-10], "tensor 'w': the file is truncated"),
    (pickle.dumps({"w": W}).replace(b"K\x02K\x03", b"K\x02K\x04"), "not the 32 bytes"),
    (pickle.dumps({"w@@.0": W.ravel(), "UnpackBigParamInfor@@": SPLIT}), "not shape [7]"),
    (pickle.dumps({"UnpackBigParamInfor@@": SPLIT}), "slice 0 of it is missing"),
    (b"\x80\x02h\x05.", "memo entry 5 is missing"),
    (b"\x80\x02Nr\xff\xff\xff\x7f.", "out of order"),
    (b"\x80\x02N(\x85.", "too little on the stack"),
    (b"\x80\x02}(K\x01NK\x01Nu.", "the key '1' occurs twice"),
    (b"\x80\x02}]Ns.", "key cannot be"),
    (b"\x80\x02X\x01\0\0\0\xff.", "not UTF-8"),
    (b"\x80\x02NQ.", "outside itself"),
    (b"\x80\x02" + b"(" * 1000, "nested more than"),
    (b"\x80\x06N.", "protocol 6"),
    # Streams.
    (record(W)[:-1], "float32 [2, 3] needs 24 bytes, but 23 are left (at byte 26)"),
    (record(W, code=7), "type 7 is not a dtype"),
    (record(W, [[0, 3]]), "LoD level 0"),
    (record(np.zeros([1] * 17, "f4")), "rank"),
    (record(np.array([1, 2], "u1"), code=0), "a bool is 2, not 0 or 1 (at byte 25)"),
    (record(W) + record(W)[:-1], "tensor '1'"),
    (struct.pack("<IQQ", 0, 1, 1 << 60), "truncated"),
    (bytes(100), "no dtype"),
    # NumPy's.
    (npy(array((1 << 40,))), "needs 4398046511104 bytes"),
    (npy(array((1 << 40, 1 << 40, 0))), "too large"),
    (npy(array((-1,))), "header is damaged"),
    (npy(array("(1)"), bytes(4)), "header is damaged"),
    (npy(array((1,)), bytes(5)), "1 bytes follow"),
    (npy(array((1,), "|O")), "Python objects"),
    (npy(array((1,), "<U3")), "'U3'"),
    (npy(array((1,), [("a", "<f4")])), "structured"),
    (npy(array(()), version=b"\4\0"), "version 4.0"),
    (b"PK\3\4" + bytes(100), "truncated"),
]


@pytest.mark.parametrize(("data", "words"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_refusal(tmp_path, data, words):
    assert words in refusal(tmp_path, data)


def entry(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - begin], "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"a": entry(0, 3), "b": entry(2, 4)}, "tensor 'b': its data overlaps"),
        ({"a": entry(0, 1), "b": entry(2, 4)}, "gap"),
        ({"a": entry(0, 3)}, "1 bytes follow"),
        ({"a": entry(0, 5)}, "tensor 'a': the file is truncated"),
        ({"a": entry(0, 4, "F32")}, "takes 16 bytes"),
        ({"a": entry(0, 4, "F4")}, "no dtype 'F4'"),
        ({"a": entry(0, 4, shape=[1 << 62, 4, 0])}, "too large"),
        ({"a": entry(0, 4, shape=[4.0])}, "shape"),
        ({"a": entry(4, 0)}, "in order"),
        ({"__metadata__": {"n": 1}}, "strings"),
        (b'{"a":%s,"a":%s}' % tuple(json.dumps(entry(i, i + 2)).encode() for i in (0, 2)), "twice"),
        (b'{"a": nope}', "JSON"),
        (b" [1]", "not a JSON object"),
    ],
)
def test_safetensors(tmp_path, header, words):
    assert words in fails("verify", raw_safetensors(tmp_path / "m", header, bytes(4)))


def test_one_long_key_used_many_times_is_paid_for_before_sorting(tmp_path):
    key = b"X" + struct.pack("<I", 1 << 20) + b"k" * (1 << 20) + b"q\0N"
    table = b"\x8c\x15UnpackBigParamInfor@@}"
    assert "past the limit" in refusal(
        tmp_path, b"\x80\4}(" + key + b"h\0N" * 10**5 + table + b"u."
    )


def test_a_safetensors_header_may_look_like_a_pickle(tmp_path):
    header = json.dumps({"a": entry(0, 4)}).encode().ljust(0x0280)
    assert list(listed(raw_safetensors(tmp_path / "m", header, bytes(4)))) == ["a"]


def test_a_changed_element_fails_its_checksum(tmp_path):
    for seed in ("seed-npz", "seed-torch-state"):
        five = W.astype("f8" if seed == "seed-npz" else "f4")[1, 2].tobytes()
        path = put(tmp_path / seed, (SEEDS / seed).read_bytes().replace(five, five[::-1], 1))
        succeeds("inspect", path)
        assert "checksum" in fails("verify", path)
        assert "tensor 'w" in fails("convert", path, tmp_path / "m.npz")


def test_archives(tmp_path):
    path = tmp_path / "archive"
    assert "'notes.txt'; unpack it" in fails("verify", zipped(path, {"notes.txt": ""}))
    assert "other means" in fails("verify", zipped(path, {"a.npy": "a"}, zipfile.ZIP_BZIP2))
    script = {"m/data.pkl": "", "m/constants.pkl": "", "m/code/m.py": ""}
    assert "TorchScript" in fails("verify", zipped(path, script))
    model = {"m/data.pkl": b"\x80\x02ctorch.nn.modules.linear\nLinear\n)\x81."}
    assert "pickled model object" in fails("verify", zipped(path, model))


@pytest.mark.parametrize(
    ("view", "words"),
    [
        ({"offset": 1}, "needs 4 bytes, but 2 are left"),
        ({"offset": -1}, "negative"),
        ({"strides": (2,)}, "needs 6 bytes"),
        ({"strides": (-1,)}, "negative"),
        ({"strides": ()}, "suit"),
        ({"shape": (4,), "strides": (1 << 62,)}, "truncated or damaged"),
        ({"shape": (1 << 40,), "strides": (0,)}, "past the limit"),
        ({"count": 1 << 40}, "has 4 bytes"),
        ({"key": "../data.pkl"}, "not in the archive"),
    ],
)
def test_views_stay_inside_their_storage(tmp_path, view, words):
    members = {"m/data.pkl": torch_view(**view), "m/data/0": bytes(4)}
    assert words in fails("inspect", zipped(tmp_path / "m.pt", members))


def test_big_endian_pytorch(tmp_path):
    members = {"m/data.pkl": torch_view(), "m/data/0": b"\0\1\1\0", "m/byteorder": "big"}
    succeeds("convert", zipped(tmp_path / "m.pt", members), tmp_path / "m.npy")
    assert np.load(io.BytesIO((tmp_path / "m.npy").read_bytes())).tolist() == [1, 256]


def test_a_stream_is_checked_against_its_program(tmp_path):
    model = unpack_seed("model-pdmodel", tmp_path)
    stream = model / "m.pdiparams"
    b = record(np.arange(3), code=3)
    message = fails("inspect", put(stream, b + record(W.T)))
    assert "tensor 'w': it is float32 [3, 2] here, but float32 [2, 3] in m.pdmodel" in message
    assert "tensor 'w': the file is truncated" in fails("inspect", put(stream, b))
    assert "follow the 2 tensors" in fails("inspect", put(stream, b + record(W) * 2))
    assert "Paddle program" in fails("inspect", model / "m.pdmodel")


def test_names_never_leave_the_folder(tmp_path):
    outside = write_safetensors(tmp_path / "outside", {"w": W})
    index = tmp_path / "model" / "m.safetensors.index.json"
    for name in ("../outside", str(outside), "a/../../outside", "././w", "", "a\0b"):
        put(index, json.dumps({"weight_map": {"w": name}}).encode())
        assert "in the model's folder" in fails("verify", index)
    program = unpack_seed("model-records", tmp_path / "records") / "__model__"
    program.write_bytes(program.read_bytes().replace(b"\n\1w", b"\n\1/"))
    assert "in the model's folder" in fails("verify", program.parent)


def test_folders(tmp_path):
    assert "empty" in fails("verify", tmp_path)
    put(tmp_path / "config.json", b"{}")
    assert "no checkpoint" in fails("verify", tmp_path)
    pickled(tmp_path / "a.pdparams", {"w": W})
    assert list(listed(tmp_path)) == ["w"]
    pickled(tmp_path / "a.pdopt", {})
    assert "both 'a.pdopt' and 'a.pdparams'" in fails("verify", tmp_path)
    put(tmp_path / "a.bin.index.json", b'{"weight_map": {"v": "a.pdparams"}}')
    assert "tensor 'v': the index puts it in this shard" in fails("verify", tmp_path)

"""keel inspect, verify, diff and convert on sound files."""

import collections
import os
import pickle
import pty
import resource
import signal
import subprocess

import numpy as np
import pytest
from checkpoint_support import (
    SEEDS,
    Call,
    W,
    assert_same,
    fails,
    listed,
    pickled,
    put,
    read_safetensors,
    record,
    succeeds,
    torch_view,
    unpack_seed,
    write_safetensors,
    zipped,
)
from script_support import keel

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def test_table_has_totals_and_values(tmp_path):
    path = pickled(tmp_path / "m", {"net": [{"w": W}], "step": np.zeros((), "i8"), "epoch": 3})
    assert succeeds("inspect", path) == (
        "name     dtype    shape         size\n"
        "net.0.w  float32  [2, 3]        24 B\n"
        "step     int64    []             8 B\n"
        "\npaddle-pickle: 2 tensors, 7 elements, 32 B\n"
        "\nepoch = 3\n"
    )


def test_statistics_leave_out_what_is_not_finite(tmp_path):
    arrays = {
        "x": np.array([1, np.nan, -np.inf, 4, np.inf], "f2"),
        "big": np.array([2**64 - 1, 1], "u8"),
        "z": np.array([-3 + 4j, -1]),
        "none": np.zeros(0),
    }
    path = pickled(tmp_path / "m", arrays)
    keys = "min", "max", "mean", "nan", "inf"
    assert {name: [t[key] for key in keys] for name, t in listed(path, "--stats").items()} == {
        "x": [1, 4, 2.5, 1, 2],
        "big": [1, 2**64 - 1, pytest.approx(2**63), 0, 0],
        "z": [1, 5, 3, 0, 0],
        "none": [None, None, None, 0, 0],
    }
    row = succeeds("inspect", "--stats", path).splitlines()[1]
    assert row.split()[-5:] == ["1", "4", "2.5", "1", "2"]


def test_names_stay_text(tmp_path):
    name = '\x1b[2J"\\\n\0\x9b\u202eé😀'
    path = write_safetensors(tmp_path / "m", {name: W})
    assert list(listed(path)) == [name]
    assert succeeds("inspect", "--json", path).isascii()
    assert '\\x1b[2J"\\\\x0a\\x00\\u009b\\u202eé😀' in succeeds("inspect", path)
    assert "control characters" in fails("convert", path, tmp_path / "m.npz")
    write_safetensors(path, {"../up": W})
    assert "out of its folder" in fails("convert", path, tmp_path / "m.npz")


def test_how_tensors_are_named(tmp_path):
    assert list(listed(pickled(tmp_path / "one", Call(tuple, ("stored", W))))) == ["stored"]
    assert listed(put(tmp_path / "w_0", record(W, [[0, 2]])))["w_0"]["lod"] == [[0, 2]]
    assert list(listed(put(tmp_path / "two", record(W) * 2))) == ["0", "1"]
    assert list(listed(put(tmp_path / "m.pdiparams", record(W)))) == ["0"]
    assert list(listed(SEEDS / "seed-stream-rows")) == [
        "seed-stream-rows.rows",
        "seed-stream-rows.value",
    ]
    keys = {None: W, True: W, 0.5: W, (1, "a"): W, b"\xff": W}
    assert list(listed(pickled(tmp_path / "keys", keys))) == ["None", "True", "0.5", "1,a", "ff"]
    for seed in ("pdmodel", "params", "records", "bare-records"):
        assert list(listed(unpack_seed(f"model-{seed}", tmp_path / seed))) == ["b", "w"]
    model = unpack_seed("model-pir", tmp_path / "pir")
    assert [t["shape"] for t in listed(model / "m.pdiparams").values()] == [[3], [2, 3]]


def test_a_folder_may_have_more_files_than_can_be_open(tmp_path):
    for i in range(100):
        put(tmp_path / "model" / f"w{i}", record(W + i))

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    succeeds("convert", tmp_path / "model", tmp_path / "m.npz", preexec_fn=limit)
    assert_same(np.load(tmp_path / "m.npz")["w99"], W + 99)


def test_more_tensors_than_a_plain_zip_can_count(tmp_path):
    count = 70_000
    source = pickled(tmp_path / "in", {f"w{i}": np.array([i]) for i in range(count)})
    succeeds("convert", source, tmp_path / "m.npz")
    succeeds("convert", tmp_path / "m.npz", tmp_path / "m.safetensors")
    arrays, _ = read_safetensors(tmp_path / "m.safetensors")
    assert [x.item() for x in arrays.values()] == list(range(count))
    assert np.load(tmp_path / "m.npz")[f"w{count - 1}"].item() == count - 1


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_numpy_layout_is_read(tmp_path, save):
    random = np.random.default_rng(0)
    arrays = {}
    for code in DTYPES:
        x = (random.random((3, 4, 5)) * 100 - 20).astype("i8").astype(code)
        x = x * (1 + 2j) if code[0] == "c" else x
        arrays[code] = x
        arrays[f"{code} swapped"] = np.asfortranarray(x.astype(x.dtype.newbyteorder()))
        arrays[f"{code} 0-d"] = x[0, 0, :1].reshape(())
        arrays[f"{code} empty"] = x[:, :0]
    arrays["large"] = np.asfortranarray(random.random((3, 700, 301)))
    save(tmp_path / "in.npz", **arrays)
    succeeds("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    out = np.load(tmp_path / "out.npz")
    assert list(out) == list(arrays)
    for name, x in arrays.items():
        assert_same(out[name], x.astype(x.dtype.newbyteorder("<")))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pickles_keep_their_nesting(tmp_path, protocol):
    large = np.random.default_rng(0).random((500, 300)).astype(">f4").T
    rest = {"lr": np.float64(0.1), "ok": np.True_, "n": np.int16(-2), 5: [None, "é" * 300, b"\xfe"]}
    source = pickled(tmp_path / "in", {"model": {"w": large}, "rest": rest}, protocol)
    succeeds("convert", source, tmp_path / "m.safetensors")
    succeeds("convert", tmp_path / "m.safetensors", tmp_path / "m.pdparams")
    out = pickle.loads((tmp_path / "m.pdparams").read_bytes())
    assert out["rest"] == rest
    assert out["model"]["w"][0] == "model.w"
    assert_same(out["model"]["w"][1], large.astype("<f4"))


def test_python_2_strings_are_latin_1(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xff"
        b"J\xff\xff\xff\xffK\x00tb\x89U\x02\xff\x80tb"
    )
    source = put(tmp_path / "in", b"\x80\x02}(U\x01\xe9" + array + b"U\x01nI5000000000\nu.")
    succeeds("convert", source, tmp_path / "m.pkl")
    out = pickle.loads((tmp_path / "m.pkl").read_bytes())
    assert (out["é"][1].tolist(), out["n"]) == ([255, 128], 5000000000)


def test_bookkeeping_is_no_loss(tmp_path):
    arrays = {"w": W, "half": np.array([0x3F80], "u2"), "flag": np.array([True])}
    source = write_safetensors(tmp_path / "in", arrays, {"format": "pt"})
    succeeds("convert", source, tmp_path / "m.pdparams")
    state = pickle.loads((tmp_path / "m.pdparams").read_bytes())
    assert state.pop("StructuredToParameterName@@") == {name: name for name in arrays}
    succeeds("convert", tmp_path / "m.pdparams", tmp_path / "m.safetensors")
    back, metadata = read_safetensors(tmp_path / "m.safetensors")
    assert metadata is None
    assert listed(source) == listed(tmp_path / "m.safetensors")
    for name, x in arrays.items():
        assert_same(state[name], x)
        assert_same(back[name], x)


def test_losses_are_named_and_need_lossy(tmp_path):
    cases = [
        (pickled(tmp_path / "a", {"w": W, "epoch": 3}), "npz", "the value 'epoch'"),
        (put(tmp_path / "b", record(W, [[0, 2]])), "pdparams", "the LoD of 'b'"),
        (write_safetensors(tmp_path / "c", {"w": W}, {"by": "x"}), "npy", "the metadata 'by'"),
        (pickled(tmp_path / "d", {"v": W, "w": W}), "pdiparams", "the name 'v'"),
    ]
    for source, extension, loss in cases:
        out = tmp_path / f"out.{extension}"
        message = fails("convert", source, out)
        assert loss in message
        assert "--lossy" in message
        assert not out.exists()
        done = keel("convert", "--lossy", source, out)
        assert done.returncode == 0
        assert f"dropped {loss}" in done.stderr.decode()
        assert len(listed(out)) == len(listed(source))


def test_metadata_takes_what_safetensors_has_no_place_for(tmp_path):
    for source in (SEEDS / "seed-torch-training", put(tmp_path / "x", record(W, [[0, 1, 2]]))):
        succeeds("convert", "--force", source, tmp_path / "m.safetensors")
        assert succeeds("diff", source, tmp_path / "m.safetensors") == ""
    # Another program removes a tensor and keeps the metadata.
    _, metadata = read_safetensors(tmp_path / "m.safetensors")
    assert list(listed(write_safetensors(tmp_path / "edited", {"w": W}, metadata))) == ["w"]


def test_a_program_beside_the_stream_keeps_its_names(tmp_path):
    model = unpack_seed("model-pdmodel", tmp_path)
    original = (model / "m.pdiparams").read_bytes()
    succeeds("convert", model / "m.pdiparams", model / "m.npz")
    succeeds("convert", "--force", model / "m.npz", model / "m.pdiparams")
    assert (model / "m.pdiparams").read_bytes() == original


def test_a_stream_never_disagrees_with_its_program(tmp_path):
    model = unpack_seed("model-pdmodel", tmp_path / "model")
    stream = model / "m.pdiparams"
    original = stream.read_bytes()
    b = np.arange(3)
    for source, options, words in [
        (stream, ["--dtype", "float16"], "float16 [2, 3] here, but float32 [2, 3] in m.pdmodel"),
        (pickled(tmp_path / "renamed", {"b": b, "v": W}), [], "would name it 'w'"),
        (pickled(tmp_path / "fewer", {"b": b}), [], "names 2 tensors, not 1"),
        (pickled(tmp_path / "numbered", [W, b]), [], "but int64"),
    ]:
        assert words in fails("convert", "--force", "--lossy", *options, source, stream)
    assert stream.read_bytes() == original
    for source in (stream, unpack_seed("model-records", tmp_path / "records")):
        assert "the name 'b'" in fails("convert", source, tmp_path / "alone.pdiparams")


def test_a_configuration_does_not_hide_a_program(tmp_path):
    old = unpack_seed("model-records", tmp_path / "old")
    new = unpack_seed("model-pir", tmp_path / "new")
    for name, entry in listed(new).items():
        put(new / name, record(np.zeros(entry["shape"], "f4")))
    (new / "m.pdiparams").unlink()
    for model in (old, new):
        put(model / "config.json", b"{}")
        assert len(listed(model)) == 2


@pytest.mark.parametrize("protocol", [2, 4])
def test_training_state_of_every_kind_survives(tmp_path, protocol):
    state = {
        "random": np.random.default_rng(0).bit_generator.state,
        "wide": [2**63, -(2**63) - 1, -(2**200), {2**64: "key"}],
        "totals": [collections.defaultdict(float, a=0.5), collections.defaultdict(int)],
        "label": np.str_("é😀"),
    }
    source = pickled(tmp_path / "in", {**state, "pair": ("cat", W)}, protocol)
    succeeds("convert", source, tmp_path / "m.safetensors")
    succeeds("convert", tmp_path / "m.safetensors", tmp_path / "m.pkl")
    out = pickle.loads((tmp_path / "m.pkl").read_bytes())
    assert out.pop("pair")[0] == "cat"
    assert out == state
    assert succeeds("diff", source, tmp_path / "m.pkl") == ""


def test_scattered_views_cost_only_their_elements(tmp_path):
    base = np.arange(1 << 18).astype("i2").reshape(64, -1)
    views = dict.fromkeys(range(4000), ((64,), (4096,))) | {4000: ((2, 3, 5), (8192, 100, 1))}
    items = [torch_view(i, *view, count=base.size)[2:-1] for i, view in views.items()]
    members = {"m/data.pkl": b"\x80\x02(" + b"".join(items) + b"t.", "m/data/0": base.tobytes()}
    succeeds("convert", zipped(tmp_path / "m.pt", members), tmp_path / "m.npz")
    out = np.load(tmp_path / "m.npz")
    assert_same(out["3999"], base[:, 3999])
    block = np.lib.stride_tricks.as_strided(base[0, 4000:], (2, 3, 5), (16384, 200, 2))
    assert_same(out["4000"], block)
    assert listed(tmp_path / "m.pt", "--stats")["4000"]["max"] == block.max()


def test_diff_points_at_the_value(tmp_path):
    def save(name, lr, last, word):
        group = {"params": [*range(99), last], "lr": lr, "note": "x" * 200 + word}
        return pickled(
            tmp_path / name, {"groups": [group if lr else dict(reversed(group.items()))]}
        )

    lines = (
        keel("diff", save("a", 0.0, 1, "a"), save("b", 0.5, 2, "b")).stdout.decode().splitlines()
    )
    assert lines == [
        "groups.0.lr: 0.0 against 0.5",
        f"groups.0.note: ...{'x' * 30}a' against ...{'x' * 30}b'",
        "groups.0.params: 1 against 2 at [99]",
        "3 differences",
    ]


def test_diff_sees_metadata_but_not_a_lone_name(tmp_path):
    a, b = (write_safetensors(tmp_path / x, {"w": W}, {"format": x, "by": x}) for x in "ab")
    assert keel("diff", a, b).stdout == b"__metadata__.by: 'a' against 'b'\n1 difference\n"
    assert "__metadata__.by = 'a'" in succeeds("inspect", a)
    a, b = (pickled(tmp_path / x, Call(tuple, (x, W))) for x in "ab")
    assert succeeds("diff", a, b) == succeeds("diff", a, pickled(tmp_path / "bare", W)) == ""


def test_shards_are_merged(tmp_path):
    model = unpack_seed("safetensors-shards", tmp_path / "model")
    index = model / "model.safetensors.index.json"
    index.write_bytes(b"\xef\xbb\xbf\r\n" + index.read_bytes())
    succeeds("convert", model, tmp_path / "m.safetensors")
    arrays, metadata = read_safetensors(tmp_path / "m.safetensors")
    assert sorted(arrays) == ["b", "e", "w"]
    assert metadata == {
        "format": "np",
        "part": "one.safetensors",
        "two.safetensors.part": "two.safetensors",
    }


def test_what_no_option_allows(tmp_path):
    np.savez(tmp_path / "in.npz", u=np.ones(1, "u2"), z=np.ones(1, "c16"))
    brain = write_safetensors(tmp_path / "brain", {"w": np.ones(1, "u2")})
    twins = pickled(tmp_path / "twins", {"a.b": W, "a": {"b": W}})
    for source, out, words in [
        (tmp_path / "in.npz", "m.pdparams", "'u' is uint16"),
        (tmp_path / "in.npz", "m.safetensors", "'z' is complex128"),
        (tmp_path / "in.npz", "m.npy", "cannot hold 2 tensors"),
        (brain, "m.npz", "--dtype float32"),
        (twins, "m.safetensors", "one name 'a.b'"),
        (pickled(tmp_path / "a", {"__metadata__": W}), "m.safetensors", "named __metadata__"),
        (pickled(tmp_path / "b", {"StructuredToParameterName@@": W}), "m.pkl", "for itself"),
    ]:
        assert words in fails("convert", "--lossy", source, tmp_path / out)
    assert not list(tmp_path.glob("m.*")) + list(tmp_path.glob(".*"))


def test_dtype_casts_floats_and_reports_overflow(tmp_path):
    x = np.random.default_rng(0).random(5000)
    x[:3] = 1e6, np.inf, np.nan
    source = pickled(tmp_path / "in", {"x": x, "n": np.arange(3)})
    done = keel("convert", "--dtype", "float16", source, tmp_path / "m.npz")
    assert done.returncode == 0
    assert b"1 elements of 'x' are too large for float16" in done.stderr
    with np.errstate(over="ignore"):
        assert_same(np.load(tmp_path / "m.npz")["x"], x.astype("f2"))
    assert_same(np.load(tmp_path / "m.npz")["n"], np.arange(3))


def test_replacing_a_file(tmp_path):
    source = pickled(tmp_path / "in", {"w": W})
    target = put(tmp_path / "real" / "blob", b"old")
    target.chmod(0o600)
    link = tmp_path / "m.npz"
    link.symlink_to("real/blob")
    assert "--force" in fails("convert", source, link)
    assert target.read_bytes() == b"old"
    succeeds("convert", "--force", source, link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    succeeds("convert", "--force", "--dtype", "float64", link, link)
    assert_same(np.load(link)["w"], W.astype("f8"))
    os.mkfifo(tmp_path / "pipe.npz")
    assert "a pipe or a device" in fails("convert", "--force", source, tmp_path / "pipe.npz")
    assert "a pipe or a device" in fails("inspect", tmp_path / "pipe.npz")


@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL])
def test_a_full_disk_leaves_the_old_file(tmp_path, action):
    source = pickled(tmp_path / "in", {"w": np.zeros(1 << 18)})
    target = put(tmp_path / "out" / "m.npz", b"old")

    def limit():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = keel("convert", "--force", source, target, preexec_fn=limit)
    assert done.returncode == (1 if action == signal.SIG_IGN else -signal.SIGXFSZ)
    assert [file.read_bytes() for file in target.parent.iterdir()] == [b"old"]


def test_progress_shows_on_a_terminal(tmp_path):
    source = pickled(tmp_path / "in", {"w": np.zeros(1 << 18)})
    ours, theirs = pty.openpty()
    command = [os.environ["KEEL"], "convert", source, tmp_path / "m.npz"]
    subprocess.run(command, stderr=theirs, check=True)
    shown = b""
    while not shown.endswith(b"\x1b[K"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b" 50% of 2.0 MiB" in shown


def test_diff(tmp_path):
    same = {"nan": np.array([np.nan, np.inf, 0.0]), "list": [1, "a"]}
    first = {"w": W, "id": np.array([2**60]), "shape": W, "half": W, "epoch": 1, "a": W, "kind": W}
    second = {
        "w": W + np.float32([0, 0.25, 0.5]),
        "id": np.array([2**60 + 1]),
        "shape": W.T,
        "half": W.astype("f2"),
        "epoch": 2,
        "b": 0,
        "kind": 0,
    }
    pickled(tmp_path / "A", {**same, **first})
    pickled(tmp_path / "B", {**second, **same})
    done = keel("diff", "A", "B", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.decode().splitlines() == [
        "a: only in A",
        "b: only in B",
        "epoch: 1 against 2",
        "half: dtype float32 against float16",
        "id: 1 of 1 elements differ, by up to 1 at [0]",
        "kind: a tensor only in A",
        "shape: shape [2, 3] against [3, 2]",
        "w: 4 of 6 elements differ, by up to 0.5 at [0, 2]",
        "8 differences",
    ]


@pytest.mark.parametrize("count", [2047, 2048, 2049])
def test_diff_counts_each_element_once(tmp_path, count):
    a, b = (pickled(tmp_path / str(n), {"x": np.full(count, n)}) for n in (1, 2))
    assert f"x: {count} of {count} elements differ".encode() in keel("diff", a, b).stdout


def test_diff_tolerances(tmp_path):
    a = pickled(tmp_path / "a", {"x": np.array([100, np.nan], "f4"), "epoch": 1})
    b = pickled(tmp_path / "b", {"x": np.array([101 + 0j, np.nan]), "epoch": 2})
    c = pickled(tmp_path / "c", {"x": np.array([100, np.inf], "f4")})
    for options, other, status in [
        (["--atol", "1"], b, 0),
        (["--atol", "0.9"], b, 1),
        (["--rtol", "0.01"], b, 0),
        (["--rtol", "0.009"], b, 1),
        (["--rtol", "1e300"], c, 1),
    ]:
        assert (
            keel("diff", "--ignore-dtype", "--tensors-only", *options, a, other).returncode
            == status
        )
    np.save(tmp_path / "w.npy", W)
    assert succeeds("diff", tmp_path / "w.npy", put(tmp_path / "plain", record(W))) == ""
    done = keel("diff", tmp_path / "w.npy", put(tmp_path / "levels", record(W, [[0, 2]])))
    assert b"LoD differs" in done.stdout


def test_verify_goes_on_after_a_failure(tmp_path):
    done = keel("verify", put(tmp_path / "empty", b""), SEEDS / "seed-npz")
    assert done.returncode == 1
    assert b"empty" in done.stderr
    assert done.stdout.endswith(b"seed-npz: ok, npz, 3 tensors\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "inspect",
        "inspect --all a",
        "verify",
        "verify --all a",
        "diff a",
        "diff --all a b",
        "diff --atol -1 a b",
        "convert a",
        "convert a b.pt",
        "convert --all a b.npz",
        "convert --to onnx a b",
        "convert --dtype int8 a b.npz",
    ],
)
def test_wrong_usage(arguments):
    assert fails(*arguments.split(), status=2).startswith("keel: ")

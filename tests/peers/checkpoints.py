"""Checks Keel's files against the real frameworks, bit for bit. Not part of ci/test.

usage: KEEL=build/release/bin/keel python checkpoints.py CHECK...

  paddle, safetensors   need Paddle, NumPy and safetensors
  torch                 needs PyTorch and safetensors
  published             downloads a model with huggingface_hub, and needs Paddle
  scale                 writes a file past 4 GiB and one of 100,000 tensors in every format, and
                        needs PyTorch, safetensors, GNU time and 10 GB of disk
"""

import collections
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

KEEL = str(Path(os.environ["KEEL"]).resolve())
SHAPES = [(), (0,), (2, 0, 3), (5,), (3, 4, 2), (301, 1001)]
RANDOM = np.random.default_rng(0)


def keel(*arguments):
    return subprocess.run([KEEL, *arguments], check=True, stdout=subprocess.PIPE).stdout


def convert(source, target, *options):
    keel("convert", "--force", *options, source, target)
    return target


def noise(size, is_bool=False):
    """Any bits, so NaNs of every payload are among them."""
    return RANDOM.integers(0, 2 if is_bool else 256, size, np.uint8)


def random_array(dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return noise(size, dtype == "bool").view(dtype).reshape(shape)


def facts(x):
    x = np.asarray(x)
    return x.dtype, x.shape, x.tobytes()


def check_paddle():
    import paddle

    def tensor_facts(x):
        return x.dtype, facts(x.numpy())

    dtypes = "bool int8 uint8 int16 int32 int64 float16 uint16 float32 float64 complex64 complex128"
    state = {
        f"{dtype}{shape}": paddle.to_tensor(random_array(dtype, shape))
        for dtype in dtypes.split()
        for shape in SHAPES
    }
    expected = {name: tensor_facts(x) for name, x in state.items()}
    rest = {"epoch": 3, "lr": np.float32(0.5), "history": [0.1, None, ("a", 2)]}
    for protocol in (2, 3, 4):
        paddle.save(state, "in", protocol)
        loaded = paddle.load(convert("in", "out.pdparams"))
        assert {name: tensor_facts(x) for name, x in loaded.items()} == expected
        paddle.save({"model": collections.OrderedDict(state), "rest": rest}, "in", protocol)
        script = f"import paddle\npaddle.save(paddle.load('in'), 'out', {protocol})"
        subprocess.run([KEEL, "run", "-"], input=script, text=True, check=True)
        loaded = paddle.load("out")
        assert {name: tensor_facts(x) for name, x in loaded["model"].items()} == expected
        assert loaded["rest"] == rest

    eights = [paddle.ones([3]).astype(dtype) for dtype in ("float8_e4m3fn", "float8_e5m2")]
    for x in [*state.values(), *eights]:
        paddle.save(x, "in", use_binary_format=True)
        (entry,) = json.loads(keel("inspect", "--json", "in"))["tensors"]
        assert (f"paddle.{entry['dtype']}", entry["shape"]) == (str(x.dtype), list(x.shape))
        assert Path(convert("in", "out", "--to=stream")).read_bytes() == Path("in").read_bytes()
        if "float8" not in entry["dtype"]:  # Paddle does not load these back from its own files
            assert tensor_facts(paddle.load("out")) == tensor_facts(x)

    layer = paddle.nn.Sequential(
        *(paddle.nn.Linear(2, 2) for _ in range(12)), paddle.nn.BatchNorm1D(2)
    )
    optimiser = paddle.optimizer.Adam(
        paddle.optimizer.lr.StepDecay(0.1, 2), parameters=layer.parameters()
    )
    layer(paddle.rand([4, 2])).sum().backward()
    optimiser.step()
    paddle.save(optimiser.state_dict(), "in")
    loaded = paddle.load(convert(convert("in", "out.safetensors"), "out.pdopt"))
    for name, x in optimiser.state_dict().items():
        assert loaded[name] == x if isinstance(x, dict) else facts(loaded[name]) == facts(x)
    paddle.jit.save(layer, "pir/m", input_spec=[paddle.static.InputSpec([None, 2])])
    loaded = np.load(convert("pir", "out.npz"))
    assert {n: facts(x) for n, x in loaded.items()} == {
        p.name: facts(p) for p in layer.parameters()
    }

    # Past a gigabyte, protocol 2 and 3 cut an array into slices.
    large = np.arange(2**28 + 6, dtype="int32").reshape(2, -1)
    paddle.save({"w": paddle.to_tensor(large)}, "in", 3)
    assert np.array_equal(np.load(convert("in", "out.npy"), mmap_mode="r"), large)
    return len(state)


def check_safetensors():
    from safetensors.numpy import load_file, save_file

    dtypes = (
        "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64"
    )
    arrays = {f"{d}{shape}": random_array(d, shape) for d in dtypes.split() for shape in SHAPES}
    expected = {name: facts(x) for name, x in arrays.items()}
    save_file(arrays, "in")
    assert {name: facts(x) for name, x in np.load(convert("in", "out.npz")).items()} == expected
    np.savez_compressed("in.npz", **arrays)
    loaded = load_file(convert("in.npz", "out.safetensors"))
    assert {name: facts(x) for name, x in loaded.items()} == expected
    for x in [*arrays.values(), *(random_array("complex128", shape) for shape in SHAPES)]:
        np.save("in.npy", x)
        assert facts(np.load(convert("in.npy", "out.npy"))) == facts(x)
    np.savez("in.npz")
    assert not np.load(convert("in.npz", "out.npz")).files
    assert not load_file(convert("in.npz", "out.safetensors"))
    return len(arrays)


def check_torch():
    import torch
    from safetensors.torch import load_file, save_file

    def tensor_facts(x):
        flat = (
            x.detach()
            .resolve_conj()
            .resolve_neg()
            .flatten()
            .clone(memory_format=torch.contiguous_format)
        )
        return x.dtype, x.shape, flat.view(torch.uint8).numpy().tobytes() if x.numel() else b""

    def random_tensor(name, shape):
        dtype = getattr(torch, name)
        bits = torch.from_numpy(noise((int(np.prod(shape)) + 1) * dtype.itemsize, name == "bool"))
        return bits.view(dtype)[1:].reshape(shape)

    dtypes = """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32
        float64 float8_e4m3fn float8_e5m2 complex64"""
    state = {f"{d}{shape}": random_tensor(d, shape) for d in dtypes.split() for shape in SHAPES}
    save_file(state, "plain")
    plain = {name: tensor_facts(x) for name, x in state.items()}
    base = torch.randn(400, 500)
    z = torch.randn(5, dtype=torch.complex64)
    tagged = torch.ones(2)
    tagged.note = "an attribute"
    state |= {
        "base": base,
        "tied": base,
        "parameter": torch.nn.Parameter(base),
        "transposed": base.t(),
        "stepped": base[3::7, 1::2],
        "expanded": base[5, :3].expand(4, 3),
        "windows": base[0].unfold(0, 10, 3),
        "conjugate": z.conj(),
        "negative": z.clone().conj().imag,
        "tagged": tagged,
    }
    for protocol in (2, 4):
        torch.save(state, "in", pickle_protocol=protocol)
        loaded = load_file(convert("in", "out.safetensors"))
        assert {n: tensor_facts(x) for n, x in loaded.items()} == {
            n: tensor_facts(x) for n, x in state.items()
        }
    loaded = load_file(convert("plain", "out.safetensors"))
    assert {name: tensor_facts(x) for name, x in loaded.items()} == plain
    for shape in SHAPES:
        x = random_tensor("complex128", shape)
        torch.save(x, "in")
        assert facts(np.load(convert("in", "out.npy"))) == facts(x)

    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [3, 6])
    net(torch.randn(4, 2)).sum().backward()
    optimiser.step()
    parts = {"net": net, "optimiser": optimiser, "schedule": schedule}
    training = {name: part.state_dict() for name, part in parts.items()}
    training |= {"best": np.float64(0.25), "random": torch.get_rng_state(), "epoch": 2}
    torch.save(training, "in")
    loaded = pickle.loads(Path(convert("in", "out.pdparams")).read_bytes())

    def plainly(x):
        if isinstance(x, torch.Tensor):
            return facts(x)
        if isinstance(x, tuple) and isinstance(x[-1], np.ndarray):
            return facts(x[-1])
        return {key: plainly(value) for key, value in x.items()} if isinstance(x, dict) else x

    assert plainly(loaded) == plainly(training)

    for save, words in [
        (lambda: torch.save(net, "in"), b"pickled model object"),
        (lambda: torch.save(training, "in", _use_new_zipfile_serialization=False), b"legacy"),
        (lambda: torch.jit.trace(net[0], torch.ones(2)).save("in"), b"TorchScript"),
    ]:
        save()
        assert (
            words
            in subprocess.run([KEEL, "inspect", "in"], capture_output=True, check=False).stderr
        )
    return len(state)


def check_published():
    import paddle
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    expected = {name: facts(x) for name, x in load_file(path).items()}
    for loaded in (
        paddle.load(convert(path, "m.pdparams")),
        load_file(convert("m.pdparams", "m.safetensors")),
    ):
        assert {name: facts(x) for name, x in loaded.items()} == expected
    return len(expected)


def measure(*arguments):
    """Runs a command within the promised memory."""
    subprocess.run(
        ["time", "-f%U %S %M", "-otime", KEEL, *arguments], check=True, capture_output=True
    )
    user, system, peak = map(float, Path("time").read_text().split())
    print(f"  {' '.join(arguments):64} {user + system:6.2f} CPU seconds {peak / 1024:5.1f} MiB")
    assert peak < 64 * 1024


def measure_formats(source, extensions):
    measure("verify", source)
    for extension in extensions:
        out = f"out.{extension}"
        measure("convert", "--lossy", source, out)
        measure("verify", out)
        if extension != "pdiparams":
            keel("diff", source, out)
        Path(out).unlink()
    Path(source).unlink()


def check_scale():
    import torch
    from safetensors.numpy import save_file

    extensions = ["safetensors", "pdparams", "npz", "pdiparams"]
    for count in (10_000, 100_000):
        arrays = {f"layers.{i}.attention.weight": np.full((4, 4), i, "f4") for i in range(count)}
        torch.save({name: torch.from_numpy(x) for name, x in arrays.items()}, f"{count}.pt")
        np.savez(f"{count}.npz", **arrays)
        save_file(arrays, f"{count}.safetensors")
        Path(f"{count}.pdparams").write_bytes(pickle.dumps(arrays, 4))
        for extension in ("pt", "npz", "safetensors", "pdparams"):
            measure_formats(f"{count}.{extension}", extensions)
    large = {"large": torch.arange(2**29 + 2**20), "after": torch.arange(3)}
    torch.save(large, "large.pt")
    del large
    measure_formats("large.pt", extensions)
    return count


if __name__ == "__main__":
    for check in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            print(f"{check}: {globals()[f'check_{check}']()} tensors agree")

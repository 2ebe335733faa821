"""Times loading, listing and converting checkpoints beside the frameworks' own code.

Needs keel, Paddle, NumPy and safetensors. $KEEL is the command, and $KEEL_TORCH_PYTHON an
interpreter with PyTorch and safetensors, by default this one. Rounds are interleaved, the figures
are medians with a warm page cache, and every result is checked against what was written.
"""

import argparse
import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

KEEL = os.environ.get("KEEL", "keel")
TORCH = os.environ.get("KEEL_TORCH_PYTHON", sys.executable)

# Each runs in a process of its own, as: interpreter, set-up, and an expression of `path`.
LOADERS = {
    "keel": (sys.executable, "import keel", "keel.load(path)"),
    "pickle": (sys.executable, "import pickle", "pickle.load(open(path, 'rb'))"),
    "paddle.load": (sys.executable, "import paddle", "paddle.load(path)"),
    "safetensors": (sys.executable, "from safetensors.numpy import load_file", "load_file(path)"),
    "numpy.load": (sys.executable, "import numpy", "dict(numpy.load(path))"),
    "torch.load": (TORCH, "import torch", "torch.load(path)"),
}
OWN_LOADERS = {
    "pdparams": ["pickle", "paddle.load"],
    "safetensors": ["safetensors"],
    "npz": ["numpy.load"],
    "pt": ["torch.load"],
    "pdiparams": [],
}

# Times one load for each path that it is sent, and gives a digest of the first.
WORKER = """
import hashlib, sys, time
import numpy as np
{setup}
checked = set()
for path in map(str.strip, sys.stdin):
    start = time.perf_counter()
    loaded = {load}
    seconds = time.perf_counter() - start
    digest = hashlib.sha256()
    if path not in checked:
        for key in sorted(loaded) if isinstance(loaded, dict) else range(len(loaded)):
            x = loaded[key]
            if not isinstance(x, dict):
                digest.update(x if isinstance(x, np.ndarray) else x.numpy())
    del loaded
    x = None
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
    print(seconds, peak, digest.hexdigest() if path not in checked else "-", flush=True)
    checked.add(path)
"""

TO_TORCH = """
import sys, torch, numpy
torch.save({k: torch.from_numpy(v) for k, v in numpy.load(sys.argv[1]).items()}, sys.argv[2])
"""
LIST_SAFETENSORS = """
import sys, safetensors
with safetensors.safe_open(sys.argv[1], "numpy") as f:
    for key in f.keys():
        print(key, f.get_slice(key).get_dtype(), f.get_slice(key).get_shape())
"""
LIST_TORCH = """
import sys, torch
for key, x in torch.load(sys.argv[1], mmap=True).items():
    print(key, x.dtype, x.shape)
"""
LIST_PICKLE = """
import sys, pickle
for key, x in pickle.load(open(sys.argv[1], "rb")).items():
    print(key, getattr(x, "dtype", ""), getattr(x, "shape", ""))
"""
SYNC = "import os; os.fsync(os.open(sys.argv[2], os.O_RDONLY))"
CONVERT_TORCH = f"""
import sys, torch, safetensors.torch
safetensors.torch.save_file(torch.load(sys.argv[1]), sys.argv[2])
{SYNC}
"""
CONVERT_PADDLE = f"""
import sys, paddle, safetensors.numpy
safetensors.numpy.save_file(paddle.load(sys.argv[1], return_numpy=True), sys.argv[2])
{SYNC}
"""


def write_files(stem, shapes):
    """Writes one model in every format, and returns the digest of its elements."""
    import paddle
    import safetensors.numpy

    random = np.random.default_rng(1)
    arrays = {f"layer.{i:05}.weight": random.random(s, np.float32) for i, s in enumerate(shapes)}
    np.savez(f"{stem}.npz", **arrays)
    safetensors.numpy.save_file(arrays, f"{stem}.safetensors")
    paddle.save({key: paddle.to_tensor(x) for key, x in arrays.items()}, f"{stem}.pdparams")
    subprocess.run([TORCH, "-c", TO_TORCH, f"{stem}.npz", f"{stem}.pt"], check=True)
    to_stream = [KEEL, "convert", "--lossy", f"{stem}.npz", f"{stem}.pdiparams"]
    subprocess.run(to_stream, check=True, capture_output=True)
    digest = hashlib.sha256()
    for x in arrays.values():
        digest.update(x)
    return digest.hexdigest()


def time_loads(title, stem, digest, rounds):
    jobs = [(kind, name) for kind, own in OWN_LOADERS.items() for name in ["keel", *own]]
    workers = {
        name: subprocess.Popen(
            [python, "-c", WORKER.format(setup=setup, load=load)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name, (python, setup, load) in LOADERS.items()
    }
    times = {job: [] for job in jobs}
    peaks = {}
    for _ in range(rounds):
        for kind, name in jobs:
            print(f"{stem}.{kind}", file=workers[name].stdin, flush=True)
            seconds, peaks[name], found = workers[name].stdout.readline().split()
            assert found in ("-", digest), f"{name} misread the {kind} file"
            times[kind, name].append(float(seconds) * 1000)
    for worker in workers.values():
        worker.communicate()

    ms = {job: statistics.median(values) for job, values in times.items()}
    best = min(value for (_, name), value in ms.items() if name != "keel")
    print(f"\n{title}: ms, and how many times faster Keel is")
    for kind, own in OWN_LOADERS.items():
        keel = ms[kind, "keel"]
        peers = "".join(f"  {n} {ms[kind, n]:.1f} ({ms[kind, n] / keel:.1f}x)" for n in own)
        ratios = f"best peer {best / keel:.1f}x  torch.load {ms['pt', 'torch.load'] / keel:.1f}x"
        print(f"  {kind:12} keel {keel:6.1f}  {ratios} {peers}")
    print("  peak MiB:", ", ".join(f"{name} {float(peak):.0f}" for name, peak in peaks.items()))


def run_measured(command, report):
    """Seconds and peak MiB. GNU time is the parent, since a child inherits its parent's peak."""
    start = time.perf_counter()
    subprocess.run(["time", "-f%M", "-o", report, *command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, int(report.read_text()) / 1024


def time_commands(stem, rounds):
    out = Path(f"{stem}-out.safetensors")
    report = Path(f"{stem}-time")
    cases = [
        ("inspect", "safetensors", sys.executable, LIST_SAFETENSORS),
        ("inspect", "pdparams", sys.executable, LIST_PICKLE),
        ("inspect", "pt", TORCH, LIST_TORCH),
        ("convert", "pt", TORCH, CONVERT_TORCH),
        ("convert", "pdparams", sys.executable, CONVERT_PADDLE),
    ]
    print("\nWhole processes on the large model: ms and peak MiB")
    for verb, kind, python, code in cases:
        paths = [f"{stem}.{kind}", *([out] if verb == "convert" else [])]
        results = [], []
        for _ in range(rounds):
            for side, command in enumerate(([KEEL, verb], [python, "-c", code])):
                results[side].append(run_measured([*command, *paths], report))
                if verb == "convert":
                    subprocess.run([KEEL, "diff", *paths], check=True)
                    out.unlink()
        (keel, keel_peak), (peer, peer_peak) = (np.median(side, axis=0) for side in results)
        print(
            f"  {verb} {kind:12} keel {keel * 1000:6.1f} ({keel_peak:.0f} MiB)"
            f"  Python {peer * 1000:6.1f} ({peer_peak:.0f} MiB)  {peer / keel:.1f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    # GPT-2's shapes: 498 MB.
    block = [(768, 2304), (2304,), (768, 768), (768,), (768, 3072), (3072,), (3072, 768), (768,)]
    large = [(50257, 768), (1024, 768), *block * 12]
    with tempfile.TemporaryDirectory() as folder:
        stem = Path(folder, "tiny")
        time_loads("10,000 tiny tensors", stem, write_files(stem, [(4, 4)] * 10_000), rounds)
        stem = Path(folder, "large")
        digest = write_files(stem, large)
        os.sync()
        time_loads("500 MB", stem, digest, rounds)
        time_commands(stem, rounds)


if __name__ == "__main__":
    main()

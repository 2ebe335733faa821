"""Builds small checkpoints, and reads Keel's, without Keel."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
from script_support import keel

SEEDS = Path(__file__).resolve().parents[2] / "corpus" / "checkpoint"
W = np.arange(6, dtype="f4").reshape(2, 3)
CODES = {"F32": "f4", "F64": "f8", "F16": "f2", "BF16": "u2", "I64": "i8", "U8": "u1", "BOOL": "?"}


def succeeds(*arguments, **options):
    done = keel(*arguments, **options)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def fails(*arguments, status=1, **options):
    """The one line of the error."""
    done = keel(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, b"")
    lines = done.stderr.decode().splitlines()
    assert len(lines) == status  # wrong usage adds a line
    return lines[0]


def listed(path, *options):
    return {
        t["name"]: t for t in json.loads(succeeds("inspect", "--json", *options, path))["tensors"]
    }


def put(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def pickled(path, value, protocol=4):
    return put(path, pickle.dumps(value, protocol))


def zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def raw_safetensors(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return put(path, struct.pack("<Q", len(text)) + text + data)


def write_safetensors(path, arrays, metadata=None):
    header = {"__metadata__": metadata} if metadata else {}
    data = b""
    for name, x in arrays.items():
        dtype = next(key for key, code in CODES.items() if x.dtype == code)
        ends = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": dtype, "shape": x.shape, "data_offsets": ends}
        data += x.tobytes()
    return raw_safetensors(path, header, data)


def read_safetensors(path):
    """The arrays and the metadata."""
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__", None)
    arrays = {}
    for name, entry in header.items():
        begin, end = (start + offset for offset in entry["data_offsets"])
        dtype = np.dtype(CODES[entry["dtype"]])
        assert begin % dtype.itemsize == 0
        arrays[name] = np.frombuffer(data[begin:end], dtype).reshape(entry["shape"])
    return arrays, metadata


def record(x, lod=(), code=5):
    """A dense record of Paddle's stream, for extents below 128."""
    levels = b"".join(struct.pack(f"<{len(level) + 1}Q", 8 * len(level), *level) for level in lod)
    description = bytes([8, code, *(byte for extent in x.shape for byte in (16, extent))])
    tensor = struct.pack("<Ii", 0, len(description)) + description + x.tobytes()
    return struct.pack("<IQ", 0, len(lod)) + levels + tensor


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def torch_view(offset=0, shape=(2,), strides=(1,), count=2, key="0"):
    def put_value(value):
        return pickle.dumps(value, 2)[2:-1]

    storage = b"(" + put_value("storage") + b"ctorch\nShortStorage\n" + put_value(key) + b"N"
    view = put_value(offset) + put_value(shape) + put_value(strides)
    return (
        b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n("
        + storage
        + put_value(count)
        + b"tQ"
        + view
        + b"\x89}tR."
    )


def unpack_seed(name, folder):
    """Writes the sections of a seed as files."""
    for section in (SEEDS / f"seed-{name}").read_bytes().split(b"\n==> ")[1:]:
        file, _, data = section.partition(b" <==\n")
        put(folder / file.decode(), data)
    return folder


def assert_same(x, y):
    assert (x.dtype, x.shape, x.tobytes()) == (y.dtype, y.shape, y.tobytes())

"""Writes corpus/checkpoint/seed-* with the real writers.

usage: python checkpoint_seeds.py paddle    (needs Paddle, NumPy and safetensors)
       python checkpoint_seeds.py torch     (needs PyTorch)

The name of a seed starts with its format. Most tensors count up from 0, so the tests know what they
should read. fuzz/checkpoint_files.h explains the seeds that are made of sections.
"""

import collections
import io
import json
import pickle
import struct
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

CORPUS = Path(__file__).resolve().parents[1] / "corpus" / "checkpoint"
PLAIN = {"epoch": 3, "lr": 0.001, "tags": ["a", "é", None, True], "step": (2**40, -1)}


def counting(dtype: str, *shape: int) -> Any:
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def keep(name: str, data: bytes) -> None:
    (CORPUS / f"seed-{name}").write_bytes(data)


def keep_sections(name: str, word: str, sections: dict[str, bytes]) -> None:
    parts = [f"\n==> {key} <==\n".encode() + data for key, data in sections.items()]
    keep(name, word.encode() + b"".join(parts))


def keep_folder(name: str, folder: Path) -> None:
    keep_sections(name, "FOLDER", {f.name: f.read_bytes() for f in sorted(folder.iterdir())})


def keep_archive(name: str, data: bytes) -> None:
    keep(name, data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = {member: archive.read(member) for member in archive.namelist()}
    keep_sections(f"{name}-stored", "ZIP", members)
    keep_sections(f"{name}-deflated", "DEFLATE", members)


def written(write: Any, *arguments: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def numpy_seeds() -> None:
    write = np.lib.format.write_array
    keep("npy-1", written(write, counting("<f4", 2, 3), (1, 0)))
    keep("npy-2-big-endian", written(write, counting(">c8", 2, 3), (2, 0)))
    keep("npy-3-fortran", written(write, np.asfortranarray(counting(">i2", 2, 3, 4)), (3, 0)))
    keep("npy-empty", written(write, counting("u8", 0, 3)))
    header, _, data = written(write, counting("?", 2))[10:].partition(b"\n")
    keep_sections("npy-sections", "NPY", {"header": header.rstrip(), "data": data})
    arrays = {"w": counting("f8", 2, 3), "layer/b": counting("u1"), "e": counting("f2", 0)}
    keep_archive("npz", written(np.savez, **arrays))
    keep("npz-compressed", written(np.savez_compressed, **arrays, long=counting("i4", 600) // 600))


def safetensors_seeds(folder: Path) -> None:
    from safetensors.numpy import save

    arrays = {"w": counting("f4", 2, 3), "b": counting("?", 2), "e": counting("i8", 0, 2)}
    keep("safetensors", save(arrays, {"format": "np", "licence": "é"}))
    structure = {
        "w": ["tensor", [0, 1, 2]],
        "b": ["tensor"],
        "e": ["tensor"],
        "rest": ["dict", 1, ["tuple", 0.5, None], ["bytes", "00ff"], ["list", ["float", -1]]],
    }
    nested = save(arrays, {"keel.structure": json.dumps(structure)})
    (size,) = struct.unpack_from("<Q", nested)
    sections = {"header": nested[8 : 8 + size].rstrip(), "data": nested[8 + size :]}
    keep_sections("safetensors-sections", "SAFETENSORS", sections)
    files = {"w": "one.safetensors", "b": "two.safetensors", "e": "two.safetensors"}
    folder.mkdir()
    for file in sorted(set(files.values())):
        own = {key: arrays[key] for key in files if files[key] == file}
        (folder / file).write_bytes(save(own, {"format": "np", "part": file}))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    keep_folder("safetensors-shards", folder)


def pickle_seeds(paddle: Any) -> None:
    def saved(value: Any, protocol: int = 4) -> bytes:
        return written(lambda file: paddle.save(value, file, protocol))

    w = paddle.to_tensor(counting("f4", 2, 3))
    state = {"w": w, "half": w.astype("bfloat16"), "LR_Scheduler": {"last_lr": 0.1}}
    for protocol in (2, 3, 4):
        keep(f"pickle-{protocol}-state", saved(state, protocol))
    keep(
        "pickle-2-long",
        saved({"w": paddle.to_tensor(counting("u1", 256)), "b": {0: b"\xff" * 200}}, 2),
    )
    keep("pickle-tensor", saved(w))
    model = collections.OrderedDict(w=w, dense=w.value().get_tensor())
    keep("pickle-nested", saved({"model": model, "best": np.float32(0.5), 7: [w], **PLAIN}))
    arrays = {
        "fortran": np.asfortranarray(counting(">f8", 2, 3)),
        "permuted": np.ascontiguousarray(counting("i1", 2, 3, 4).transpose(1, 0, 2)).transpose(
            1, 0, 2
        ),
        "rest": [{1}, frozenset([2]), bytearray(b"x"), np.complex64(0), np.uint64(2**63)],
    }
    arrays["wide"] = [2**127 + 1, -(2**63) - 1, np.str_("é"), collections.defaultdict(float)]
    keep("pickle-5", pickle.dumps(arrays, 5))
    # What Paddle makes of an array past a gigabyte, in small.
    flat = counting("i4", 6)
    table = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    split = {"w@@.0": flat[:4], "w@@.1": flat[4:], "UnpackBigParamInfor@@": table}
    keep("pickle-split", pickle.dumps(split, 2))


def stream_seeds(paddle: Any, folder: Path) -> None:
    from paddle.base.proto import framework_pb2 as proto

    def record(value: Any) -> bytes:
        return written(lambda file: paddle.save(value, file, use_binary_format=True))

    dense = paddle.to_tensor
    records = {"b": record(dense(counting("i8", 3))), "w": record(dense(counting("f4", 2, 3)))}
    keep("stream", records["w"])
    keep("stream-combined", b"".join(records.values()) + record(dense(counting("f2"))))
    levels = paddle.base.core.DenseTensor()
    levels.set(counting("f4", 4, 1), paddle.CPUPlace())
    levels.set_lod([[0, 1, 3], [0, 1, 1, 4]])
    keep("stream-lod", record(levels))
    rows = paddle.base.core.SelectedRows([7, 2], 10)
    rows.get_tensor().set(counting("f4", 2, 3), paddle.CPUPlace())
    keep("stream-rows", record(rows))

    program = proto.ProgramDesc()
    block = program.blocks.add(idx=0, parent_idx=-1)
    block.vars.add(name="feed", persistable=True).type.type = proto.VarType.FEED_MINIBATCH
    for name, dtype, shape in (("w", "FP32", [2, 3]), ("b", "INT64", [-1]), ("x", "FP32", [1])):
        kind = block.vars.add(name=name, persistable=name != "x").type
        kind.type = proto.VarType.DENSE_TENSOR
        kind.dense_tensor.tensor.data_type = getattr(proto.VarType, dtype)
        kind.dense_tensor.tensor.dims.extend(shape)
    described = program.SerializeToString()
    combined = b"".join(records.values())
    keep_sections("model-pdmodel", "FOLDER", {"m.pdmodel": described, "m.pdiparams": combined})
    keep_sections("model-params", "FOLDER", {"__model__": described, "__params__": combined})
    keep_sections("model-records", "FOLDER", {"__model__": described, **records})
    keep_sections("model-bare-records", "FOLDER", records)

    layer = paddle.nn.Linear(2, 3)
    layer.set_state_dict({"weight": counting("f4", 2, 3), "bias": counting("f4", 3)})
    paddle.jit.save(layer, str(folder / "m"), input_spec=[paddle.static.InputSpec([None, 2])])
    keep_folder("model-pir", folder)


def torch_seeds() -> None:
    import torch

    def saved(value: Any) -> bytes:
        return written(lambda file: torch.save(value, file))

    layer = torch.nn.Linear(3, 2, bias=False)
    w = torch.tensor(counting("f4", 2, 3))
    layer.weight.data = w
    keep_archive("torch-state", saved(layer.state_dict()))
    views = {
        "parameter": layer.weight,
        "row": w[0],
        "transposed": torch.tensor(counting("i2", 3, 2).T.copy()).t(),
        "expanded": w[0, :1].expand(1, 1),
        "scattered": torch.tensor(counting("u1", 2, 3)).repeat(1, 4)[:, :3],
        "eight": w.to(torch.float8_e5m2),
        "conjugate": w.to(torch.complex64).conj(),
    }
    keep_archive("torch-views", saved(views))
    rest = [torch.Size([2]), torch.float16, torch.device("cpu"), collections.Counter([3])]
    state = {0: {"step": torch.tensor(0.0)}}
    keep_archive(
        "torch-training", saved({"state": state, "rest": rest, "array": counting("u2", 2), **PLAIN})
    )


def main() -> None:
    CORPUS.mkdir(exist_ok=True)
    if sys.argv[1:] == ["torch"]:
        torch_seeds()
    elif sys.argv[1:] == ["paddle"]:
        import paddle

        with tempfile.TemporaryDirectory() as scratch:
            numpy_seeds()
            safetensors_seeds(Path(scratch, "shards"))
            pickle_seeds(paddle)
            stream_seeds(paddle, Path(scratch, "pir"))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()

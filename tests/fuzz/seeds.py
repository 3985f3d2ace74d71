"""Writes a fuzzer's first inputs: seeds.py NAME FOLDER."""

import json
import math
import random
import struct
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

NEXT_FILE = b"<next file>"
WEIGHT_TYPES = [0, 1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 29, 30, 39]
NUMBER_TYPES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def scalar(kind: int, value: int | str) -> bytes:
    return string(value) if isinstance(value, str) else struct.pack("<" + NUMBER_TYPES[kind], value)


def key(name: str, kind: int, value: int | str) -> bytes:
    return string(name) + struct.pack("<I", kind) + scalar(kind, value)


def array(name: str, kind: int, values: Sequence[int | str]) -> bytes:
    return string(name) + struct.pack("<IIQ", ARRAY, kind, len(values)) + b"".join(scalar(kind, v) for v in values)


def tensor(name: str, kind: int, dims: Sequence[int], offset: int = 0) -> bytes:
    return string(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, kind, offset)


def gguf(keys: Sequence[bytes], tensors: Sequence[bytes] = (), data_bytes: int = 0) -> bytes:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)) + b"".join([*keys, *tensors])
    return header + bytes(-len(header) % 32) + random.randbytes(data_bytes)


def gguf_shard(index: int, count: int) -> bytes:
    keys = [key("split.no", 2, index), key("split.count", 2, count), key("split.tensors.count", 5, count)]
    return gguf([*keys, key("general.name", STRING, "m")], [tensor(f"t{index}", 0, [8])], 32)


def gguf_seeds() -> Iterator[bytes]:
    for kind in WEIGHT_TYPES:
        yield gguf([], [tensor("t", kind, [256])], 1024)
    for kind in NUMBER_TYPES:
        yield gguf([key("one", kind, 1), array("many", kind, [0, 1, 2])])
    overrides = 'n=int:2,x=float:0.5,b=bool:true,"s=str:a,""b"""'
    yield gguf([key("n", 0, 1), key("s", STRING, overrides), array("tokens", STRING, ["a", "", "bc"])])
    yield gguf([key("general.alignment", 4, 16)], [tensor("a", 0, [2, 2]), tensor("b", 1, [2, 1, 2, 2], 16)], 32)
    for count in (2, 3):
        yield NEXT_FILE.join(gguf_shard(index, count) for index in range(count))
    yield from (b"<!DOCTYPE html><html>", b"version https://git-lfs.github.com/spec/v1", b'{"error": "no"}')


def safetensors(**tensors: tuple[str, list[int]]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * (4 if dtype == "F32" else 2)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + random.randbytes(end)


def safetensors_seeds() -> Iterator[bytes]:
    for dtype in ("F32", "F16", "BF16", "I16"):
        yield safetensors(a=(dtype, [2, 3]), b=("F32", [4]))
    yield safetensors(scalar=("F32", []), empty=("F16", [0, 4294967296]), deep=("BF16", [1, 2, 1, 2, 1]))
    index = json.dumps({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}}).encode()
    yield NEXT_FILE.join([index, safetensors(a=("F16", [2])), safetensors(b=("F32", [1, 2]))])


SEEDS = {"gguf": gguf_seeds, "safetensors": safetensors_seeds}


def main() -> None:
    name, folder = sys.argv[1], Path(sys.argv[2])
    random.seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]() if name in SEEDS else []):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()

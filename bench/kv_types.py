"""Compares the KV types with f16: their divergence on a text, or without one their size and decoding speed at depth.

With --peer, it also gives the divergence of a llama-perplexity from its own f16, for the types that llama.cpp has.

usage: kv_types.py MODEL.gguf --text FILE [--peer PATH/llama-perplexity] [--chunks 4]
       kv_types.py MODEL.gguf [--depth 8192] [--rounds 9] [--isa NAME] [--types q8_0,q4_0]
"""

import argparse
import random
import re
import statistics
import subprocess
import tempfile
from contextlib import AbstractContextManager

from local_server import Server, serve

TYPES = "q8_0,q5_1,q5_0,q4_1,q4_0,iq4_nl,turbo4,turbo3,turbo2"
CHUNK = 1024


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, check=True).stdout


def divergences(command: list[str], text: str, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*command, "-c", str(CHUNK), "--kl-divergence-base", f"{folder}/base"]
        output_of(*command, "-f", text)
        reports = {(k, v): output_of(*command, "--kl-divergence", "-ctk", k, "-ctv", v) for k, v in pairs}
    return {pair: f"{float(re.findall(r'Mean +KLD: +([-.0-9]+)', report)[0]):.2g}" for pair, report in reports.items()}


def report_divergence(args: argparse.Namespace, kinds: list[str]) -> None:
    flags = ["-m", args.model, "--chunks", args.chunks]
    pairs = [(keys, kind) for kind in kinds for keys in {kind, "q8_0"}]
    ours = divergences([args.binary, "perplexity", *flags, "--force-cache-types"], args.text, pairs)
    pairs = [(kind, kind) for kind in kinds if not kind.startswith("turbo")]
    theirs = divergences([args.peer, *flags, "-fa", "on"], args.text, pairs) if args.peer else {}
    for kind in kinds:
        peer = theirs.get((kind, kind), "none")
        print(f"{kind}: {ours[kind, kind]}; the peer's: {peer}; with q8_0 keys: {ours['q8_0', kind]}")


def report_speed(args: argparse.Namespace, kinds: list[str]) -> None:
    """Two servers keep the prompt and take short turns, so that the machine's drift cancels."""
    context = args.depth + CHUNK
    body = {"prompt": random.choices(range(256), k=args.depth), "n_predict": 17, "ignore_eos": True}

    def start(kind: str) -> AbstractContextManager[Server]:
        types = ["-ctk", kind, "-ctv", kind, "--force-cache-types"]
        return serve(args.binary, args.model, "-c", str(context), "--isa", args.isa, *types)

    def speed(server: Server) -> float:
        return float(server.call("/completion", body)["timings"]["predicted_per_second"])

    def size(server: Server) -> int:
        return int(server.call("/status")["memory"]["kv"] // context)

    with start("f16") as base:
        print(f"f16: {size(base)} bytes a token, {speed(base):.1f} tokens/s")
        for kind in kinds:
            with start(kind) as server:
                rounds = [(speed(server), speed(base)) for _ in range(args.rounds)]
                rate = statistics.median(own for own, _ in rounds)
                ratio = statistics.median(own / usual for own, usual in rounds)
                print(f"{kind}: {size(server)} bytes a token, {rate:.1f} tokens/s, {ratio:.2f} of f16", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--types", default=TYPES)
    parser.add_argument("--text")
    parser.add_argument("--peer")
    parser.add_argument("--chunks", default="4")
    parser.add_argument("--depth", type=int, default=8192)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--isa", default="auto")
    args = parser.parse_args()
    (report_divergence if args.text else report_speed)(args, args.types.split(","))


if __name__ == "__main__":
    main()

"""Prints a table of the KV types on a trained model: size, divergence from f16, and decoding speed at depth.

With --peer, it also gives the divergence of a llama-perplexity from its own f16, for the types that llama.cpp has.

usage: kv_types.py MODEL.gguf TEXT_FILE [--peer PATH/llama-perplexity] [--chunks 4] [--depth 4096] [--rounds 3]
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile

from local_server import serve

TYPES = ["f16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "turbo4", "turbo3", "turbo2"]
CHUNK = 1024


def output_of(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, check=True).stdout


def divergences(command: list[str], text: str, pairs: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*command, "-c", str(CHUNK), "--kl-divergence-base", f"{folder}/base"]
        output_of(*command, "-f", text)
        reports = {(k, v): output_of(*command, "--kl-divergence", "-ctk", k, "-ctv", v) for k, v in pairs}
    return {pair: f"{float(re.findall(r'Mean +KLD: +([-.0-9]+)', report)[0]):.2g}" for pair, report in reports.items()}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("text")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--peer")
    parser.add_argument("--chunks", default="4")
    parser.add_argument("--depth", default="4096")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    model = ["-m", args.model, "--force-cache-types"]

    pairs = [(kind, kind) for kind in TYPES[1:]] + [("q8_0", kind) for kind in TYPES[2:]]
    ours = divergences([args.binary, "perplexity", *model, "--chunks", args.chunks], args.text, pairs)
    theirs = {}
    if args.peer:
        peer = [args.peer, "-m", args.model, "-fa", "on", "--chunks", args.chunks]
        theirs = divergences(peer, args.text, [(kind, kind) for kind in TYPES[1:] if not kind.startswith("turbo")])

    def speed(kind: str) -> float:
        test = ["-p", "0", "-n", "32", "-d", args.depth, "-r", "3", "-o", "json", "-ctk", kind, "-ctv", kind]
        return float(json.loads(output_of(args.binary, "bench", *model, *test))[0]["avg_ts"])

    rounds = [{kind: speed(kind) for kind in TYPES} for _ in range(args.rounds)]
    print("| Type | Bytes per token | Divergence | llama.cpp's | With q8_0 keys | Tokens/s | Against f16 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for kind in TYPES:
        with serve(args.binary, *model[1:], "-c", str(CHUNK), "-ctk", kind, "-ctv", kind) as server:
            size = server.call("/status")["memory"]["kv"] // CHUNK
        figures = [ours.get((kind, kind), ""), theirs.get((kind, kind), ""), ours.get(("q8_0", kind), "")]
        rate = statistics.median(speeds[kind] for speeds in rounds)
        ratio = statistics.median(speeds[kind] / speeds["f16"] for speeds in rounds)
        print(f"| {kind} | {size:,} | {' | '.join(figures)} | {rate:.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()

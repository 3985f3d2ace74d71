"""Runs `tandem bench` and a peer's llama-bench in turn on models that it makes, and prints a table of their speeds.

A ratio is the median of ratios taken round by round, since a machine's speed drifts. The peer gets the flags that are
given with it, such as "llama-bench -fa 1", or for ik_llama.cpp "llama-bench -rtr 1".

usage: side_by_side.py "PEER [FLAGS]" [CASE...] [--rounds 5] [--threads N] [--models FOLDER] [--plot FILE.svg]
       side_by_side.py "PEER [FLAGS]" [CASE...] --few-tokens | --loading
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shapes import SHAPES, write_model

DECODED = 32
FEW_TOKENS = (2, 3, 4, 6, 8)


@dataclass(frozen=True)
class Case:
    shape: str
    layers: int
    prompt: int = 512
    depth: int = 0
    kv_type: str = "f16"
    only_type: str | None = None
    expert_type: str | None = None
    experts: int | None = None  # Fewer than the model's make a smaller file, of which a token reads as much.


USUAL_CASES = {
    "moe": Case("qwen3-30b-a3b", 12),
    "dense": Case("qwen3-8b", 9),
    "hybrid": Case("qwen3.6-35b-a3b", 8),
    "long": Case("qwen3-30b-a3b", 4, prompt=8192, depth=8192, kv_type="q8_0"),
}
TYPES = ("Q2_K", "Q3_K", "Q5_0", "IQ4_NL", "IQ4_XS", "MXFP4", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S")
FAMILY_CASES = {
    "gpt-oss": Case("gpt-oss-20b", 6),
    "gemma": Case("gemma-4-26b-a4b", 6),
    "glm": Case("glm-4.5-air", 6, experts=32),
    "deepseek": Case("deepseek-v3", 4, experts=16),
}
CASES = {
    **USUAL_CASES,
    **FAMILY_CASES,
    "full": Case("qwen3-30b-a3b", 48),
    "flash-next": Case("qwen3.8-flash-next", 4, experts=128),
    **{t: Case("qwen3-8b", 2, 64, only_type=t) for t in TYPES},
    **{f"{t}-experts": Case("qwen3-30b-a3b", 6, 64, expert_type=t) for t in TYPES},
}


@dataclass
class Comparison:
    """Each engine's report of each round."""

    ours: list[dict[str, Any]]
    theirs: list[dict[str, Any]]

    def ratios(self) -> list[float]:
        return [own["avg_ts"] / other["avg_ts"] for own, other in zip(self.ours, self.theirs, strict=True)]

    def cells(self, rate: str) -> str:
        own, other = (statistics.median(run["avg_ts"] for run in runs) for runs in (self.ours, self.theirs))
        share = statistics.median(run[rate] / run[f"ceiling_{rate}"] for run in self.ours)
        return f"{own:.1f} | {other:.1f} | {statistics.median(self.ratios()):.2f} | {share:.0%}"


def measure(command: list[str]) -> dict[str, Any]:
    """The report of the last test, with the process's duration and its peak of resident memory."""
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            code = os.waitstatus_to_exitcode(status)
            raise SystemExit(f"{shlex.join(command)} failed with status {code}:\n{log.read()[-1000:]}")
    start = output.rindex("{")  # Some peers log to stdout.
    report: dict[str, Any] = json.JSONDecoder().raw_decode(output, start)[0]
    return report | {"peak_gib": usage.ru_maxrss / 2**20, "seconds": time.monotonic() - started}


def decode_flags(engine: list[str], depth: int) -> list[str]:
    """ik_llama.cpp has no -d."""
    usage = subprocess.run([*engine, "--help"], capture_output=True, text=True, check=False).stdout
    if depth > 0 and "--n-depth" not in usage:
        return ["-p", "0", "-n", "0", "-gp", f"{depth},{DECODED}"]
    return ["-p", "0", "-n", str(DECODED), *(["-d", str(depth)] if depth > 0 else [])]


def compare(commands: list[list[str]], rounds: int, cached: Path | None = None) -> Comparison:
    """Reads `cached` into the page cache before each run."""
    runs: list[list[dict[str, Any]]] = [[], []]
    for index in range(rounds):
        for side in (index % 2, 1 - index % 2):
            if cached:
                subprocess.run(["cat", cached], stdout=subprocess.DEVNULL, check=True)
            runs[side].append(measure(commands[side]))
    return Comparison(*runs)


def model_of(case: Case, args: argparse.Namespace) -> Path:
    types = f"{case.expert_type}-experts" if case.expert_type else case.only_type or "mixed"
    model = args.models / f"{case.shape}-{case.layers}-{types}.gguf"
    if not model.exists():
        args.models.mkdir(parents=True, exist_ok=True)
        shape = replace(SHAPES[case.shape], experts=case.experts or SHAPES[case.shape].experts)
        write_model(model.with_suffix(".part"), shape, case.layers, case.only_type, expert_type=case.expert_type)
        model.with_suffix(".part").rename(model)
    return Path(model)


def commands_for(case: Case, args: argparse.Namespace, prompt: int = 0, repetitions: int = 1) -> list[list[str]]:
    """Each engine's, for a prompt, or without one for decoding."""
    common = ["-m", str(model_of(case, args)), "-t", str(args.threads), "-ctk", case.kv_type, "-ctv", case.kv_type]
    common += ["-r", str(repetitions), "-o", "json"]
    return [
        [*engine, *common, *(["-p", str(prompt), "-n", "0"] if prompt else decode_flags(engine, case.depth))]
        for engine in ([args.binary, "bench"], shlex.split(args.peer))
    ]


def plot(results: dict[str, tuple[Comparison, Comparison]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3), layout="constrained")
    axes = figure.add_subplot()
    for side, label in enumerate(("prefill", "decode")):
        rounds = [pair[side].ratios() for pair in results.values()]
        places = [index + 0.4 * side - 0.2 for index in range(len(rounds))]
        axes.bar(places, [statistics.median(ratios) for ratios in rounds], 0.38, label=label)
        for place, ratios in zip(places, rounds, strict=True):
            axes.plot([place] * len(ratios), ratios, "k.", markersize=3)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(results)), list(results))
    axes.set_ylabel("times the peer's speed\n(a dot for each round)")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path)


def print_header(*columns: str) -> None:
    print(f"| Case | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")


def print_speeds(args: argparse.Namespace) -> None:
    print_header("Prefill", "Peer", "Ratio", "Of ceiling", "Decode", "Peer", "Ratio", "Of ceiling", "Peak GiB", "Peer")
    results = {}
    for name in args.cases:
        case = CASES[name]
        prefill, decode = (compare(commands_for(case, args, prompt), args.rounds) for prompt in (case.prompt, 0))
        results[name] = prefill, decode
        peaks = " | ".join(f"{max(run['peak_gib'] for run in runs):.2f}" for runs in (prefill.ours, prefill.theirs))
        print(f"| {name} | {prefill.cells('gmac_per_s')} | {decode.cells('gb_per_s')} | {peaks} |", flush=True)
    if args.plot:
        plot(results, args.plot)


def print_few_tokens(args: argparse.Namespace) -> None:
    print_header(*(f"{tokens} tokens" for tokens in FEW_TOKENS))
    for name in args.cases:
        comparisons = (compare(commands_for(CASES[name], args, tokens, 8), args.rounds) for tokens in FEW_TOKENS)
        ratios = (f"{statistics.median(comparison.ratios()):.2f}" for comparison in comparisons)
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)


def print_loading(args: argparse.Namespace) -> None:
    print_header("Seconds to load and compute one token", "Peer")
    for name in args.cases:
        result = compare(commands_for(CASES[name], args, 1), args.rounds, model_of(CASES[name], args))
        own, other = (statistics.median(run["seconds"] for run in runs) for runs in (result.ours, result.theirs))
        print(f"| {name} | {own:.1f} | {other:.1f} |", flush=True)


def parse_with_cases(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the names of cases, the threads and the models' folder to a script's own arguments."""
    parser.add_argument("cases", nargs="*", default=list(USUAL_CASES), help=", ".join(CASES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--models", type=Path, default=Path("build/models"))
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}; choose from {', '.join(CASES)}")
    return args


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--few-tokens", action="store_true", help="time steps of 2 to 8 tokens instead")
    parser.add_argument("--loading", action="store_true", help="time loading from the page cache instead")
    args = parse_with_cases(parser)
    (print_few_tokens if args.few_tokens else print_loading if args.loading else print_speeds)(args)


if __name__ == "__main__":
    main()

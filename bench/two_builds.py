"""Compares two builds of Tandem on the cases of side_by_side.py, closely enough to show a few percent.

Both serve the model at once and take turns, so that the two timings of a round are moments apart, and not two loads.
Each start lays the weights out anew in memory, so there are several, and the range of their medians is printed too.

usage: two_builds.py BINARY BASELINE [CASE...] [--starts 5] [--rounds 10] [--threads N] [--models FOLDER]
"""

import argparse
import random
import statistics
from collections.abc import Callable
from contextlib import ExitStack

from local_server import Server, serve
from side_by_side import CASES, DECODED, Case, model_of, parse_with_cases, print_header

LOWEST_TOKEN, HIGHEST_TOKEN = 300, 30_000  # Ordinary tokens of every shape.


def prefill_rate(server: Server, case: Case, seed: int) -> float:
    prompt = random.Random(seed).choices(range(LOWEST_TOKEN, HIGHEST_TOKEN), k=case.prompt)
    reply = server.call("/completion", {"prompt": prompt, "n_predict": 1, "cache_prompt": False})
    return float(reply["timings"]["prompt_per_second"])


def decode_rate(server: Server, case: Case, seed: int) -> float:
    """Every round has the same prompt, which stays cached."""
    prompt = random.Random(0).choices(range(LOWEST_TOKEN, HIGHEST_TOKEN), k=max(case.depth, 1))
    reply = server.call("/completion", {"prompt": prompt, "n_predict": DECODED, "ignore_eos": True, "seed": seed})
    return float(reply["timings"]["predicted_per_second"])


def ratios_of(
    rate: Callable[[Server, Case, int], float], servers: list[Server], case: Case, rounds: int
) -> list[float]:
    """The first server's rate over the second's in each round, after one that warms them up."""
    ratios = []
    for index in range(rounds + 1):
        rates = {side: rate(servers[side], case, index + 1) for side in (index % 2, 1 - index % 2)}
        ratios.append(rates[0] / rates[1])
    return ratios[1:]


def measure_start(case: Case, args: argparse.Namespace, first: int) -> list[list[float]]:
    """The ratios of prefill, and those of decoding. `first` is the side that loads first."""
    flags = ["-t", str(args.threads), "-c", str(max(case.prompt, case.depth) + 2 * DECODED), "-np", "1"]
    flags += ["-ctk", case.kv_type, "-ctv", case.kv_type, "--spec-type", "none", "--no-idle-prefill", "--no-mmap"]
    with ExitStack() as stack:
        servers = {}
        for side in (first, 1 - first):
            servers[side] = stack.enter_context(
                serve((args.binary, args.baseline)[side], str(model_of(case, args)), *flags)
            )
        return [ratios_of(rate, [servers[0], servers[1]], case, args.rounds) for rate in (prefill_rate, decode_rate)]


def summary(starts: list[list[float]]) -> str:
    medians = [statistics.median(ratios) for ratios in starts]
    overall = statistics.median(ratio for ratios in starts for ratio in ratios)
    return f"{overall:.2f} | {min(medians):.2f} to {max(medians):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("binary")
    parser.add_argument("baseline")
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=10, help="in each start")
    args = parse_with_cases(parser)
    print_header("Prefill", "By start", "Decode", "By start")
    for name in args.cases:
        prefill, decode = zip(*(measure_start(CASES[name], args, i % 2) for i in range(args.starts)), strict=True)
        print(f"| {name} | {summary(list(prefill))} | {summary(list(decode))} |", flush=True)


if __name__ == "__main__":
    main()

"""Times a prompt on several one-thread ranks against one one-thread process, on a model that it makes.

usage: ranks.py [--ranks 2] [--rounds 3] [--models FOLDER]
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from side_by_side import Case, compare, model_of


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--ranks", default="2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", type=Path, default=Path("build/models"))
    args = parser.parse_args()
    launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", args.ranks]
    flags = ["-m", str(model_of(Case("qwen3-8b", 8), args)), "-t", "1", "-ub", "128"]
    plan = json.loads(subprocess.check_output([*launcher, args.binary, "plan", *flags, "-c", "2048", "--json"]))
    for rank in plan["ranks"]:
        resident = rank["devices"]["CPU"]["weights_bytes"] / 2**20
        print(f"rank {rank['rank']}: layers {rank['first_layer']} to {rank['last_layer']}, {resident:.0f} MiB resident")
    alone = [args.binary, "bench", *flags, "-p", "2048", "-n", "0", "-r", "1", "-o", "json"]
    result = compare([[*launcher, *alone], alone], args.rounds)
    speeds = (statistics.median(run["avg_ts"] for run in runs) for runs in (result.ours, result.theirs))
    print("{:.1f} against {:.1f} tokens/s".format(*speeds))
    print(
        f"ratio {statistics.median(result.ratios()):.2f}, from {min(result.ratios()):.2f} to {max(result.ratios()):.2f}"
    )


if __name__ == "__main__":
    main()

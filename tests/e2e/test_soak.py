import subprocess
import sys
from pathlib import Path

from conftest import BINARY


def test_a_short_soak(hybrid_model, environment, tmp_path):
    soak = [sys.executable, Path(__file__).parents[2] / "bench" / "soak.py", hybrid_model, "--binary", BINARY]
    flags = ["-c", "8192", "--cache-ram", "4", "--cache-dir", tmp_path / "prompts", "--cache-disk", "32"]
    # Two seconds of warm-up do not start every thread, and one huge page is 5% of so small a server.
    command = [*soak, "--minutes", "0", "--requests", "300", "--drift", "10", "--", *flags]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr

"""Compares the server's log-probabilities with transformers', using the checker that lies beside the reference data."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BINARY = os.environ.get("TANDEM_BINARY", str(Path(__file__).parents[2] / "build" / "tandem"))
REFERENCE = Path(os.environ["TANDEM_REFERENCE_DIR"])
CASES = json.loads((REFERENCE / "models" / "cases.json").read_text())


def check(folder, name, *flags, binary=BINARY):
    checker = REFERENCE.parent / "tools" / "check_models.py"
    command = [sys.executable, checker, folder, "--only", name, "--", binary, "serve", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "1 passed, 0 failed" in run.stdout, run.stdout + run.stderr


@pytest.mark.parametrize("isa", ["auto", "portable"])
@pytest.mark.parametrize("name", [case["name"] for case in CASES])
def test_model(name, isa):
    check(REFERENCE, name, "--isa", isa)


@pytest.mark.parametrize(("index", "name"), [(index, case["name"]) for index, case in enumerate(CASES)])
def test_model_on_simulated_gpus(index, name, monkeypatch):
    monkeypatch.setenv("TANDEM_SIMULATED_GPUS", "2048,3072")
    flags = [["-sm", "none"], ["-sm", "none", "--cpu-moe"], ["-ts", "2,3"]][index % 3]
    check(REFERENCE, name, "-ngl", "all", *flags, binary=f"{BINARY}_simulated")


@pytest.mark.parametrize("case", [case for case in CASES if case.get("hf")], ids=lambda case: case["name"])
def test_converted_model(case, tmp_path):
    models = tmp_path / "models"
    convert = [BINARY, "convert", REFERENCE / "models" / case["hf"], "-o", models / case["model"], "--type", "f16"]
    subprocess.run(convert, check=True)
    (models / "cases.json").write_text(json.dumps([case]))
    check(tmp_path, case["name"])

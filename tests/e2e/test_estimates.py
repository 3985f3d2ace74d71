"""What `plan` predicts, and its table of a repository's quants. Speeds are assumed, so that no test depends on time."""

import dataclasses
import json
import os
import re
import shlex
import signal
import subprocess

import numpy as np
import pytest

import random_model
import shapes
from api_kit import wait_until
from conftest import BINARY, PATIENCE_SECONDS
from mock_hub import REPOSITORY, Fault, MockHub
from trained import CHAT_MODEL, trained

HEAD_BYTES = 256 << 10
QUANTS = {"Q2_K": "Q2_K", "Q4_K_M": None, "Q6_K": "Q6_K", "Q8_0": "Q8_0"}


def machine(ram="64GiB", bandwidth=50, gpus=None):
    """With so many cores, only the memory counts."""
    flags = ["--assume-ram", ram, "--assume-bandwidth", bandwidth, "--assume-cores", 4096]
    return flags + (["--assume-gpu", gpus] if gpus else [])


@pytest.fixture(scope="module")
def hollow(tmp_path_factory):
    def write(shape="qwen3-30b-a3b", only_type=None):
        path = tmp_path_factory.getbasetemp() / f"estimated-{shape}-{only_type}.gguf"
        if not path.exists():
            small = dataclasses.replace(shapes.SHAPES[shape], vocabulary=4096)  # A real one is slow to write and read.
            shapes.write_model(path, small, small.layers, only_type, is_hollow=True)
        return path

    return write


@pytest.fixture
def plan(tandem):
    def run(*flags, env=None):
        result = tandem("plan", *flags, "--json", env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def hub(environment, tmp_path):
    server = MockHub()
    (tmp_path / "temporary").mkdir()
    environment |= {"HF_ENDPOINT": server.url, "no_proxy": "*", "TMPDIR": str(tmp_path / "temporary")}
    yield server
    server.stop()
    assert not list((tmp_path / "temporary").iterdir())


@pytest.fixture
def repository(hub, hollow):
    """The hub has only the start of each file, so a download would fail."""
    for quant, only_type in QUANTS.items():
        with hollow(only_type=only_type).open("rb") as file:
            hub.files[f"model-{quant}.gguf"] = file.read(HEAD_BYTES)
        hub.listed_sizes[f"model-{quant}.gguf"] = hollow(only_type=only_type).stat().st_size
    return hub


def decoding(planned):
    return planned["estimate"]["decode_tokens_per_second"]


def by_quant(planned, key):
    return {row["quant"]: row.get(key) for row in planned["quants"]}


def test_decoding_follows_the_bytes_that_a_token_reads(plan, hollow):
    planned = plan("-m", hollow(), "-c", 32768, *machine(bandwidth=10))
    read = planned["devices"]["CPU"]["read_per_token_bytes"]
    assert 0.75 < decoding(planned) * read / 10e9 < 0.95
    deep = planned["estimate"]["at_depth"]
    kv = planned["devices"]["CPU"]["kv_bytes"] * deep["depth"] / 32768
    assert deep["decode_tokens_per_second"] == pytest.approx(decoding(planned) * read / (read + kv), rel=0.03)
    assert planned["estimate"]["prefill_tokens_per_second"] > 10 * decoding(planned)


def test_each_device_counts_at_its_own_speed(tandem, plan, hollow):
    def on(gpus, bandwidth="50,400", ram="64GiB"):
        return plan("-m", hollow(), "-c", 8192, *machine(ram, bandwidth, gpus))

    from_disk, cpu, small, large = on(None, ram="12GiB"), on(None), on("8GiB"), on("24GiB")
    assert 2 * decoding(from_disk) < decoding(cpu) < decoding(small) / 2 < decoding(large) / 2
    assert [one["estimate"]["uses_gpu"] for one in (cpu, small)] == [False, True]
    assert [one["estimate"]["reads_disk"] for one in (from_disk, cpu)] == [True, False]
    assert decoding(on("24GiB", "10,400")) == pytest.approx(decoding(large), rel=0.01)
    assert decoding(on("24GiB", "50,200")) < 0.7 * decoding(large)
    assert "not been checked on a real GPU" in tandem("plan", "-m", hollow(), *machine(gpus="8GiB")).stdout


def test_this_machine_is_measured(plan):
    estimate = plan("-m", trained())["estimate"]
    assert estimate["ram_bytes_per_second"] > 0
    assert min(estimate["decode_tokens_per_second"], estimate["prefill_tokens_per_second"]) > 0


@pytest.mark.parametrize(
    ("shape", "flags", "work", "culprit"),
    [
        ("qwen3-8b", "-ngl 20", "decoding", "the placement flags"),
        ("qwen3-8b", "-ngl 0", "decoding", "the placement flags"),
        ("qwen3-8b", "-ot ffn_up=CPU", "decoding", "the placement flags"),
        ("qwen3-8b", "-nkvo", "decoding", "-nkvo"),
        ("qwen3-8b", "-ngl 99", None, None),
        ("qwen3-30b-a3b", "--no-op-offload", "prefill", "--no-op-offload"),
        ("qwen3-30b-a3b", "", None, None),
    ],
)
def test_slow_flags_are_named(tandem, hollow, shape, flags, work, culprit):
    words = tandem("plan", "-m", hollow(shape), "-c", 8192, *machine(gpus="8GiB"), *flags.split()).stdout
    assert "estimated speed" in words
    assert re.findall(r"(\w+) is likely to be faster without (.*), since", words) == ([(work, culprit)] if work else [])


def test_a_repository_is_planned_from_its_headers(plan, repository, hollow, environment):
    planned = plan("-hf", REPOSITORY, *machine("22GiB"))
    local = plan("-m", hollow(), *machine("22GiB"))
    assert planned["quant"] == "Q4_K_M"
    assert [planned[key] for key in ("context", "devices", "tensors")] == [
        local[key] for key in ("context", "devices", "tensors")
    ]
    assert by_quant(planned, "runs_from") == {"Q2_K": "ram", "Q4_K_M": "ram", "Q6_K": "disk", "Q8_0": "disk"}
    assert by_quant(planned, "size_bytes")["Q8_0"] == hollow(only_type="Q8_0").stat().st_size
    speeds = [decoding(row) for row in planned["quants"]]
    assert speeds == sorted(speeds, reverse=True)
    assert all(int(seen.range.split("-")[1]) < HEAD_BYTES for seen in repository.seen if seen.server == "cdn")
    assert not os.path.exists(environment["TANDEM_CACHE"])


def test_the_longest_context_is_the_longest(tandem, plan, repository, hollow):
    longest = by_quant(plan("-hf", REPOSITORY, *machine("20GiB")), "longest_context")["Q4_K_M"]
    fits = [tandem("plan", "-m", hollow(), "--no-mmap", "-c", longest + more, *machine("20GiB")) for more in (0, 1024)]
    assert [result.returncode for result in fits] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "pick"),
    [
        (machine("64GiB", 200), "Q8_0"),
        (machine("64GiB", 60), "Q6_K"),
        (machine("64GiB", 10), "Q4_K_M"),
        (machine("16GiB", 200), "Q2_K"),
        (machine("8GiB", 200), None),
    ],
)
def test_the_pick(tandem, repository, flags, pick):
    words = tandem("plan", "-hf", REPOSITORY, *flags).stdout
    assert re.findall(r"^\* (\S+) +[\d.]+ GiB", words, re.M) == ([pick] if pick else [])
    assert (f"tandem serve -hf {REPOSITORY}:{pick}\n" if pick else "None fits") in words


def test_only_a_quant_that_was_named_fails_the_plan(tandem, plan, repository):
    flags = [*machine("16GiB"), "--no-mmap"]
    assert plan("-hf", REPOSITORY, *flags)["quant"] == "Q2_K"
    result = tandem("plan", "-hf", f"{REPOSITORY}:Q8_0", *flags)
    assert (result.returncode, "The pick is Q2_K" in result.stdout, "error: the model needs" in result.stderr) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("honours_range", [True, False])
def test_shards_rope_divisors_and_bad_files(plan, hub, tmp_path, honours_range):
    divisors = {"rope_freqs.weight": np.full(random_model.HEAD_SIZE // 2, 2.0)}
    first = random_model.write_model(tmp_path / "m-F16.gguf", tensors=divisors, tensors_per_shard=10)
    hub.files = {f"F16/{path.name}": path.read_bytes() for path in tmp_path.glob("m-F16*")}
    hub.files |= {"m-Q8_0.gguf": b"<html>" * 50_000, "m-Q5_0-00001-of-00002.gguf": first.read_bytes()}
    hub.faults[f"F16/{first.name}"] = [Fault(cut_after=10)]
    hub.honours_range = honours_range
    planned = plan("-hf", f"{REPOSITORY}:F16", *machine())
    assert planned["devices"] == plan("-m", first, *machine())["devices"]
    errors = by_quant(planned, "error")
    assert errors["F16"] is None
    assert errors["Q8_0"].startswith("m-Q8_0.gguf ")
    assert "lacks the shard" in errors["Q5_0"]


def test_every_row_has_its_own_name_and_flags_that_select_it(plan, hub, dense_model):
    paths = ["other/m-Q4_K_M.gguf", "it's $(here).gguf", "x" * 150 + ".gguf"]
    hub.files = dict.fromkeys(["m-Q4_K_M.gguf", "mtp-m-Q8_0.gguf", *paths], dense_model.read_bytes())
    flags = by_quant(plan("-hf", REPOSITORY, *machine()), "flags")
    assert {name: shlex.split(words) for name, words in flags.items()} == {
        "Q4_K_M": ["-hf", f"{REPOSITORY}:Q4_K_M"],
        **{path: ["-hf", REPOSITORY, "-hff", path] for path in paths},
    }


def test_a_broken_projector_leaves_the_model_to_text(tandem, hub, dense_model):
    hub.files = {"m-Q4_K_M.gguf": dense_model.read_bytes(), "mmproj-F16.gguf": b"<html>" * 100}
    result = tandem("plan", "-hf", REPOSITORY, *machine())
    assert result.returncode == 0, result.stderr
    assert "takes no images: mmproj-F16.gguf is not a GGUF file" in result.stderr


def test_a_cluster_fits_only_if_every_rank_does(plan, repository):
    planned = plan("-hf", REPOSITORY, "--assume-ram", "64GiB,10GiB", "--rank-split", "1,1", "-c", 4096)
    assert by_quant(planned, "runs_from") == {"Q2_K": "ram", "Q4_K_M": "ram", "Q6_K": "disk", "Q8_0": "disk"}


def test_naming_a_quant_does_not_move_the_pick(plan, repository):
    del repository.files["model-Q4_K_M.gguf"]
    assert plan("-hf", f"{REPOSITORY}:Q8_0", *machine(bandwidth=10))["pick"] == "Q2_K"


@pytest.mark.parametrize("stalled", ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf"])
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 143)])
def test_stopping_leaves_no_temporary_files(environment, hub, dense_model, tmp_path, stalled, sent, status):
    hub.files = dict.fromkeys(["m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf"], dense_model.read_bytes())
    if "mmproj" not in stalled:
        del hub.files["mmproj-F16.gguf"]
    hub.faults[stalled] = [Fault(cut_after=10, stall=True)]
    command = [BINARY, "plan", "-hf", REPOSITORY, *map(str, machine())]
    command = ["env", "--default-signal", *command]  # A signal that is ignored, as under nohup, would stay so.
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(lambda: stalled in hub.downloads)
        assert list((tmp_path / "temporary").iterdir())
        process.send_signal(signal.Signals[sent])
        output, log = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, output) == (status, b"") and b"warning" not in log
    assert not list((tmp_path / "temporary").iterdir())


def test_an_unsupported_architecture_costs_one_header(tandem, hub, tmp_path):
    data = random_model.write_model(tmp_path / "m.gguf", "mamba").read_bytes()
    hub.files = {f"m-{quant}.gguf": data for quant in QUANTS}
    result = tandem("plan", "-hf", REPOSITORY)
    assert (result.returncode, set(hub.downloads)) == (1, {"m-Q4_K_M.gguf"})
    assert "error: m-Q4_K_M.gguf: the architecture 'mamba' is not supported" in result.stderr


def test_a_pulled_model_is_planned_without_the_hub(tandem, plan, hub, dense_model):
    hub.files["m-Q4_K_M.gguf"] = dense_model.read_bytes()
    assert tandem("pull", REPOSITORY).returncode == 0
    hub.answer = (503, b"")
    assert "quants" not in plan("-hf", REPOSITORY, *machine())


def test_a_checkpoint_is_planned_as_it_would_convert(plan, environment):
    converted = plan("-m", trained(), *machine())
    planned = plan("-hf", CHAT_MODEL, *machine(), env={n: v for n, v in os.environ.items() if n == "HF_ENDPOINT"})
    assert planned["devices"] == converted["devices"]
    assert list(by_quant(planned, "fits").items()) == [("Q4_K_M", True), ("Q8_0", True), ("BF16", True)]
    assert not os.path.exists(environment["TANDEM_CACHE"])

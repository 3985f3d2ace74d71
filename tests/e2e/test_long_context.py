"""KV types, context shifts, progress, and the divergence that measures what a type costs."""

import json
import math
import random
import re
import struct

import numpy as np
import pytest

from conftest import DIRECT
from random_model import HEAD_SIZE, KV_HEADS, TOKENS, WIDTH, write_model

TEXT = "".join(random.Random(1).choices("abcdefg ", k=200))


def divergence(tandem, model, base, *flags):
    run = tandem("perplexity", "-m", model, "--kl-divergence-base", base, "--kl-divergence", *flags)
    assert run.returncode == 0, run.stderr
    return float(re.search(r"Mean +KLD: (\S+)", run.stdout)[1])


@pytest.fixture
def base(tandem, dense_model, tmp_path):
    path = tmp_path / "base.kld"
    assert tandem("perplexity", "-m", dense_model, "-p", TEXT, "-c", 100, "--kl-divergence-base", path).returncode == 0
    return path


def saved_logprobs(path):
    data = path.read_bytes()
    magic, size, vocabulary, chunks = struct.unpack_from("<8s3i", data)
    assert (magic, size, vocabulary, chunks) == (b"_logits_", 100, len(TOKENS), 2)
    row = np.dtype([("step", "<f4"), ("least", "<f4"), ("codes", "<u2", vocabulary + vocabulary % 2)])
    rows = np.frombuffer(data, row, offset=20 + 4 * size * chunks)
    assert len(rows) == chunks * (size // 2 - 1)
    return rows["least"][:, None] + rows["step"][:, None].astype(float) * rows["codes"][:, :vocabulary]


def test_divergence_is_that_of_the_two_runs_saved_distributions(tandem, dense_model, base, tmp_path):
    other = tmp_path / "other.kld"
    tandem("perplexity", "-m", dense_model, "-p", TEXT, "-c", 100, "--save-all-logits", other, "-ctv", "turbo2")
    p, q = saved_logprobs(base), saved_logprobs(other)
    expected = (np.exp(p) * (p - q)).sum(axis=1).mean()
    assert math.isclose(divergence(tandem, dense_model, base, "-ctv", "turbo2"), expected, rel_tol=0.01)
    assert abs(divergence(tandem, dense_model, base)) < 1e-5


def test_fewer_bits_diverge_more(tandem, dense_model, base):
    kinds = ("q8_0", "q5_0", "q4_0", "turbo3", "turbo2")
    figures = [divergence(tandem, dense_model, base, "-ctk", kind, "-ctv", kind) for kind in kinds]
    assert figures == sorted(set(figures))


def test_a_bad_base_file_is_named(tandem, dense_model, base):
    whole = base.read_bytes()
    cases = {
        "is truncated": whole[:-1],
        "holds no saved": b"<html>" * 9,
        "is damaged": whole[:20] + b"\xff" * 4 + whole[24:],
        "from a model with 260 tokens": whole[:12] + struct.pack("<i", 260) + whole[16:],
    }
    for message, data in cases.items():
        base.write_bytes(data)
        run = tandem("perplexity", "-m", dense_model, "--kl-divergence-base", base, "--kl-divergence")
        assert run.returncode == 1
        assert re.search(f"base.kld.*{message}", run.stderr)
    assert tandem("perplexity", "-m", dense_model, "--kl-divergence").returncode == 2


def test_keys_stay_at_eight_bits_where_many_heads_share_them(tandem, dense_model, tmp_path):
    width = 6 * KV_HEADS * HEAD_SIZE
    shapes = {"attn_q": (width, WIDTH), "attn_output": (WIDTH, width)}
    tensors = {f"blk.{layer}.{name}.weight": np.zeros(shape) for layer in (0, 1) for name, shape in shapes.items()}
    sharing = write_model(tmp_path / "m.gguf", keys={"qwen3.attention.head_count": 6 * KV_HEADS}, tensors=tensors)

    def bench(model, *flags):
        run = tandem("bench", "-m", model, "-p", 4, "-n", 0, "-r", 1, "-o", "json", "-ctk", "turbo3", *flags)
        return json.loads(run.stdout)[0]["type_k"], "kept as q8_0" in run.stderr, "much worse" in run.stderr

    assert bench(sharing, "-ctv", "turbo3") == ("q8_0", True, False)
    assert bench(sharing, "-ctv", "turbo3", "--force-cache-types") == ("turbo3", False, True)
    assert bench(sharing, "-ctv", "turbo4") == ("turbo3", False, True)
    assert bench(dense_model, "-ctv", "turbo3") == ("turbo3", False, True)


def complete(server, prompt, count, **fields):
    body = {"prompt": prompt, "n_predict": count, "seed": 2, "ignore_eos": True, "return_tokens": True} | fields
    return server.call("/completion", body)


@pytest.mark.parametrize("name", ["dense_model", "hybrid_model"])
def test_a_shift_goes_on_as_a_new_request_with_what_is_left(serve, request, name):
    flags = (request.getfixturevalue(name), "-c", 200, "-ctk", "q8_0", "-ctv", "turbo4")
    shifting, plain = serve(*flags, "--context-shift", "--keep", 40), serve(*flags)
    prompt = list(range(150))
    for fields, kept, dropped in (({}, 40, 80), ({"n_keep": -1}, 150, 25), ({"n_keep": 0, "n_discard": 7}, 0, 7)):
        tokens, expected = prompt, []
        while len(expected) < 140:
            more = complete(plain, tokens, 140 - len(expected))["tokens"]
            expected += more
            tokens = (tokens + more)[:kept] + (tokens + more)[kept + dropped :]
        reply = complete(shifting, prompt, 140, **fields)
        assert (reply["tokens"], reply["truncated"]) == (expected, True)


def test_progress_comes_with_an_estimate(serve, dense_model):
    server = serve(dense_model, "-c", 9000, "-ub", 64)
    assert "--rope-scaling yarn" in server.log()
    body = {"prompt": [1] * 8000, "n_predict": 1, "stream": True, "return_progress": True}
    with DIRECT.open(server.url + "/completion", json.dumps(body).encode()) as response:
        events = [json.loads(line[5:]) for line in response if line.startswith(b"data:")]
    reports = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    assert any(0 < report["processed"] < 8000 and report["remaining_ms"] > 0 for report in reports)
    assert (reports[-1]["processed"], reports[-1]["remaining_ms"]) == (8000, 0)

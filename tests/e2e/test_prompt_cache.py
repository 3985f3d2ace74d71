"""Reuse across edits and restarts, and all that can happen to the folder meanwhile."""

import hashlib
import random
import re
import resource
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash

from api_kit import wait_until


def conversation(seed, count=6):
    draw = random.Random(seed)
    roles = ["system", *["user", "assistant"] * count][:count]
    return [{"role": role, "content": "".join(draw.choices("abcdefg ", k=draw.randrange(100, 300)))} for role in roles]


LONG = conversation(1)
FORK = [*LONG[:3], {"role": "user", "content": "Something else."}]


def chat(server, messages, **fields):
    """Returns how many tokens were reused, and the log-probabilities."""
    body = {"messages": messages, "max_tokens": 8, "seed": 1, "logprobs": True, "top_logprobs": 3} | fields
    reply = server.call("/v1/chat/completions", body)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]


def tokens_of(server, messages):
    prompt = server.call("/apply-template", {"messages": messages})["prompt"]
    return server.call("/tokenize", {"content": prompt})["tokens"]


def shared_tokens(server):
    pairs = zip(tokens_of(server, LONG), tokens_of(server, FORK), strict=False)
    return next(index for index, (a, b) in enumerate(pairs) if a != b)


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".page", ".state"))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new" / "prompts"


@pytest.fixture
def cold(serve, hybrid_model):
    server = serve(hybrid_model, "--no-cache-prompt")
    return lambda messages: chat(server, messages)[1]


@pytest.fixture
def filled(serve, hybrid_model, folder):
    server = serve(hybrid_model, "--cache-dir", folder)
    chat(server, LONG)
    server.stop()
    return folder


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", ["hybrid_model", "moe_model"])
def test_a_fork_is_reused_to_within_a_page_with_the_answer_of_a_cold_run(serve, request, folder, name, restarts):
    model = request.getfixturevalue(name)
    server = serve(model, "--cache-dir", folder)
    chat(server, LONG)
    if restarts:
        server.stop()
        server = serve(shutil.copy(model, folder.parent / "moved.gguf"), "--cache-dir", folder, "-t", 1, "-ub", 50)
    reused, answer = chat(server, FORK)
    assert reused == shared_tokens(server) // 32 * 32
    assert f"{reused} reused (from {'disk' if restarts else 'memory'}" in server.log()
    assert chat(server, FORK, cache_prompt=False) == (0, answer)
    assert "0 reused (cache_prompt is off)" in server.log()


@pytest.mark.parametrize("flag", ["--cache-ram", "--ctx-checkpoints"])
def test_zero_means_zero_and_leaves_what_is_in_the_pool(serve, hybrid_model, flag):
    server = serve(hybrid_model, flag, 0)
    chat(server, LONG)
    assert chat(server, FORK)[0] == 0
    assert "matched, but no checkpoint was nearer" in server.log()
    status = server.call("/status")
    assert (status["memory"]["cache"], status["checkpoints"]["total"]) == (0, 0)

    first = server.call("/completion", {"prompt": [5] * 100, "n_predict": 9, "ignore_eos": True, "return_tokens": True})
    longer = {"prompt": [5] * 100 + first["tokens"] + [6], "n_predict": 1}
    assert server.call("/completion", longer)["timings"]["cache_n"] == 108


def test_cache_ram_keeps_more_than_the_context_holds(serve, moe_model):
    for megabytes, expected in ((0, 0), (1, 192)):
        server = serve(moe_model, "-c", 256, "--cache-ram", megabytes)
        counts = [server.call("/completion", {"prompt": [token] * 200, "n_predict": 1}) for token in (1, 2, 3, 1)]
        assert counts[-1]["timings"]["cache_n"] == expected
        assert server.call("/status")["memory"]["cache"] == megabytes * 2**20


@pytest.mark.parametrize(
    "change",
    [("-ctv", "f32"), ("--rope-freq-base", 20000), ("--override-kv", "qwen35moe.expert_used_count=int:3")],
    ids=lambda change: change[0],
)
def test_other_settings_neither_use_the_entries_nor_harm_them(serve, hybrid_model, filled, change):
    changed = serve(hybrid_model, "--cache-dir", filled, *change)
    assert chat(changed, LONG)[0] == 0
    changed.stop()
    assert chat(serve(hybrid_model, "--cache-dir", filled), LONG)[0] > 0


def test_other_arithmetic_is_computed_again_with_a_note(serve, hybrid_model, filled):
    model_folder = entries(filled)[0].parent
    model_folder.rename(model_folder.with_suffix(".cpu-older-0"))
    server = serve(hybrid_model, "--cache-dir", filled)
    assert chat(server, LONG)[0] == 0
    assert "were computed with cpu-older-0" in server.log()


def test_files_are_private_and_in_the_documented_format(serve, hybrid_model, filled):
    assert all(path.stat().st_mode & 0o077 == 0 for path in filled.rglob("*"))
    keys = {}
    for path in entries(filled):
        data = path.read_bytes()
        magic, version, kind, position, size, key, checksum = struct.unpack_from("<8sIIQQ32sQ", data)
        assert (magic, version, size) == (b"TANDEMKV", 1, len(data) - 72)
        assert checksum == xxhash.xxh3_64_intdigest(data[72:])
        assert path.name == f"{position}-{key[:16].hex()}.{['page', 'state'][kind - 1]}"
        keys[position] = key
    page = tokens_of(serve(hybrid_model), LONG)[32:64]
    assert keys[64] == hashlib.sha256(keys[32] + struct.pack("<32i", *page)).digest()


DAMAGE = {"empty": lambda data: b"", "cut": lambda data: data[:-1], "zeroed": lambda data: data[:72].ljust(len(data))}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_cost_a_warning_and_are_mended(serve, hybrid_model, filled, cold, damage):
    for path in filled.rglob("*"):
        if path.is_file():
            path.write_bytes(DAMAGE[damage](path.read_bytes()))
    server = serve(hybrid_model, "--cache-dir", filled)
    assert chat(server, LONG) == (0, cold(LONG))
    assert re.search("warning: disk cache: .*page is damaged", server.log())
    server.stop()
    reused, answer = chat(serve(hybrid_model, "--cache-dir", filled), FORK)
    assert reused > 0
    assert answer == cold(FORK)


def test_what_was_written_in_the_background_survives_a_kill(serve, hybrid_model, folder, cold):
    server = serve(hybrid_model, "--cache-dir", folder)
    chat(server, LONG)
    wait_until(lambda: any(path.suffix == ".state" for path in entries(folder)))
    server.crash()
    reused, answer = chat(serve(hybrid_model, "--cache-dir", folder), LONG)
    assert reused > 0
    assert answer == cold(LONG)


def test_a_disk_that_takes_no_more_costs_a_warning(serve, hybrid_model, folder, cold):
    server = serve(hybrid_model, "--cache-dir", folder)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    assert chat(server, LONG)[1] == cold(LONG)
    server.stop()
    assert server.log().count("warning: disk cache") == 1
    assert chat(serve(hybrid_model, "--cache-dir", folder), LONG) == (0, cold(LONG))


def test_two_servers_share_a_folder_and_its_limit(serve, hybrid_model, folder, cold):
    flags = ("--cache-dir", folder, "--cache-disk", 2, "--ctx-checkpoints", 2, "-c", 2048)
    servers = [serve(hybrid_model, *flags) for _ in range(2)]
    conversations = [conversation(seed % 5) for seed in range(10)]
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda server: [chat(server, each)[1] for each in conversations], servers))
    assert answers == [[cold(each) for each in conversations]] * 2
    for server in servers:
        server.stop()
        assert "warning" not in server.log()
    assert 2**20 < sum(path.stat().st_size for path in entries(folder)) <= 2 * 2**20


def test_the_folder_may_be_removed_at_any_time(serve, hybrid_model, filled, cold):
    server = serve(hybrid_model, "--cache-dir", filled)
    shutil.rmtree(filled)
    assert chat(server, LONG) == (0, cold(LONG))
    server.stop()
    assert entries(filled)


def test_a_folder_that_cannot_be_made_stops_the_start(tandem, hybrid_model):
    result = tandem("serve", "-m", hybrid_model, "--port", 0, "--cache-dir", hybrid_model)
    assert result.returncode == 1
    assert re.search(f"error: --cache-dir.*{hybrid_model.name}", result.stderr)

"""API keys and salts keep clients' prompts apart, in the caches and in the monitoring routes."""

import hashlib

import pytest

from api_kit import APIS, ENDLESS, ask, question, send, wait_until

KEYS = ("--api-key", "alices-key,bobs-key", "--admin-key", "admins-key")
SECRET = "The code of the safe is 31415926, and nobody else may know it. " * 3
ROUTES = {api: question(api, SECRET) for api in APIS} | {
    "/completion": {"prompt": SECRET},
    "/v1/completions": {"prompt": SECRET},
    "/v1/embeddings": {"input": SECRET},
    "/embedding": {"content": SECRET},
}


def bearer(who):
    return {"Authorization": f"Bearer {who}s-key"}


def call(server, who, path, body=None):
    answer = ask(server, path, body, bearer(who))
    assert answer.status == 200, answer.text
    return answer.json()


def reuse(server, who, path="/completion", **fields):
    """Sends a prompt, and returns the cache's figures for it."""
    call(server, who, path, ROUTES[path] | {"max_tokens": 1} | fields)
    latest = call(server, who, "/status")["recent"][0]
    return latest["reused_tokens"], latest["diverged_at"], latest["reuse_note"]


COLD = (0, None, "nothing cached begins like it")


def prompt_files(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".page", ".state")]


@pytest.mark.parametrize("name", ["dense_model", "hybrid_model"])
def test_a_key_learns_nothing_of_anothers_prompt_from_memory_or_disk(serve, request, tmp_path, name):
    flags = (request.getfixturevalue(name), "--cache-dir", tmp_path / "prompts")
    server = serve(*flags, *KEYS)
    assert reuse(server, "alice") == COLD
    assert reuse(server, "bob", prompt=SECRET[:26] + "0" * 40) == COLD
    assert reuse(server, "alice")[0] > 0
    server.stop()
    server = serve(*flags, "--api-key", "bobs-key,alices-key")
    assert reuse(server, "bob") == COLD
    assert reuse(server, "alice")[2] == "from disk"
    assert reuse(serve(*flags), "anyone") == COLD


@pytest.mark.parametrize("path", ROUTES)
def test_a_salt_selects_a_namespace_within_the_keys(serve, dense_model, path):
    server = serve(dense_model, "--embeddings", *KEYS)
    callers = [(who, salt) for who in ("alice", "bob") for salt in (None, "one", "two")]
    assert [reuse(server, who, path, cache_salt=salt) for who, salt in callers] == [COLD] * len(callers)
    assert all(reuse(server, who, path, cache_salt=salt)[0] > 0 for who, salt in callers)
    for salt in ("", 7):
        refusal = ask(server, path, ROUTES[path] | {"cache_salt": salt}, bearer("bob"))
        assert (refusal.status, "cache_salt" in refusal.text) == (400, True)


def test_a_shared_cache_still_honours_salts_and_hides_requests(serve, dense_model):
    server = serve(dense_model, *KEYS, "--share-cache")
    reuse(server, "alice")
    assert reuse(server, "bob")[0] > 0
    assert reuse(server, "bob", cache_salt="one") == COLD
    assert len(call(server, "alice", "/status")["recent"]) == 1


def test_monitoring_shows_a_key_only_its_own_requests(serve, dense_model):
    server = serve(dense_model, *KEYS, "--metrics", "-np", 2)
    reuse(server, "alice")
    with send(server, "/completion", ENDLESS, bearer("alice")):
        wait_until(lambda: all(slot["is_processing"] for slot in call(server, "alice", "/slots")))
        status = call(server, "bob", "/status")
        assert (status["live"], status["recent"], set(status["totals"].values())) == ([], [], {0})
        assert not any(slot["is_processing"] for slot in call(server, "bob", "/slots"))
        lines = ask(server, "/metrics", headers=bearer("bob")).text.splitlines()
        figures = dict(line.split() for line in lines if not line.startswith("#"))
        assert [name for name, value in figures.items() if float(value) and "pages" not in name] == []
        assert call(server, "admin", "/status")["live"]
        wait_until(lambda: ask(server, "/slots?fail_on_no_slot=1", headers=bearer("bob")).status == 503)
    wait_until(lambda: not call(server, "admin", "/status")["live"])
    reuse(server, "bob")
    alice, bob, admin = (call(server, who, "/status") for who in ("alice", "bob", "admin"))
    assert [len(status["recent"]) for status in (alice, bob, admin)] == [64, 1, 64]
    assert bob["totals"]["prompt_tokens"] == bob["recent"][0]["prompt_tokens"]
    for name in ("requests", "steps", "generated_tokens"):
        assert alice["totals"][name] + bob["totals"][name] == admin["totals"][name]


def test_an_admin_key_alone_guards_the_server(serve, dense_model):
    assert ask(serve(dense_model, "--admin-key", "admins-key"), "/status").status == 401


@pytest.mark.parametrize("checkpoints", [0, 4])
@pytest.mark.parametrize(
    ("flags", "field"), [((), False), (("--no-cache-prompt",), None), (("--no-cache-prompt",), True)]
)
def test_an_uncached_prompt_stays_off_the_disk(serve, hybrid_model, tmp_path, flags, field, checkpoints):
    folder = tmp_path / "prompts"
    server = serve(hybrid_model, "--cache-dir", folder, "--ctx-checkpoints", checkpoints, "--embeddings", *flags)
    for path in ROUTES:
        reuse(server, "anyone", path, cache_prompt=field, max_tokens=40)
    server.stop()
    assert prompt_files(folder) == []


def test_keys_and_salts_reach_the_disk_only_hashed(serve, dense_model, tmp_path):
    folder = tmp_path / "prompts"
    server = serve(dense_model, "--cache-dir", folder, *KEYS)
    reuse(server, "alice", prompt=[5] * 70, cache_salt="pepper")
    server.stop()
    written = b"".join(bytes(path) + path.read_bytes() for path in folder.rglob("*") if path.is_file())
    for secret in (b"alices-key", b"pepper", hashlib.sha256(b"alices-key").digest()):
        assert secret not in written + server.log().encode()

"""The zip for Windows, under Wine. tests/windows/run runs these; CI does not, as they need the whole cross build."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import BINARY
from mock_hub import REPOSITORY, Fault, MockHub
from random_model import write_model
from terminal import Terminal
from test_prompt_cache import LONG, chat, entries
from test_setups import LINE_D
from test_terminal import TELLTALE
from trained import CHAT_MODEL, trained
from vision_model import write_seeing_model

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ["TANDEM_EXE"])
LINUX = os.environ["TANDEM_LINUX"]
REFERENCE = Path(os.environ.get("TANDEM_REFERENCE_DIR", ROOT.parent / "shared" / "reference"))
TOOLS = REFERENCE.parent / "tools"
STAND_IN = ROOT / "build/windows/tests/windows/nvcuda.dll"

needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="there is no reference data")
needs_cuda = pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA back end")


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def unix(path):
    return Path(path.strip().removeprefix("Z:").replace("\\", "/"))


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_tool(*command, env=None):
    result = subprocess.run([sys.executable, "-B", *command], env=env, capture_output=True, text=True, check=False)
    assert re.search(r"\b[1-9]\d* passed, 0 failed", succeeded(result)), result.stdout


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "Données de Zoë 模型"
    path.mkdir()
    return path


@pytest.fixture
def hub():
    server = MockHub()
    yield server
    server.stop()


def test_the_zip_has_a_licence_for_each_library():
    licensed = " ".join(path.name for path in (PROGRAM.parent / "licences").iterdir())
    for name in ("curl", "openssl", "icu", "hwloc", "yaml", "pcre2", "png", "jpeg", "webp", "vc14", "boost", "fmt"):
        assert name in licensed


def test_no_wide_vector_is_moved_as_if_aligned():
    cache = (ROOT / "build/windows/CMakeCache.txt").read_text()
    objdump = re.search(r"CMAKE_OBJDUMP:\w+=(.*)", cache)[1]
    code = subprocess.run([objdump, "-d", "--no-show-raw-insn", PROGRAM], capture_output=True, text=True, check=True)
    on_stack = [line for line in code.stdout.splitlines() if "(%rsp)" in line and re.search("%[yz]mm", line)]
    assert any("%zmm" in line for line in on_stack)
    assert [line for line in on_stack if re.search(r"\bvmov(ap[sd]|dqa|nt)", line)] == []


def test_every_kernel_of_this_processor_passes_its_checks(tandem):
    counts = re.findall(r"(\d+) of (\d+) checks agree", succeeded(tandem("doctor")))
    assert counts and all(passed == total for passed, total in counts)


def test_setup_d(tandem, folder):
    write_model(folder / "M.gguf")
    line = ["run", *shlex.split(LINE_D), "-s", "1", "--temp", "0"]
    result = tandem(*line, "--lookahead", cwd=folder)
    assert "n_accept" in result.stderr
    linux = subprocess.run(
        [LINUX, *line], cwd=folder, capture_output=True, encoding="utf-8", errors="replace", input=""
    )
    assert succeeded(result) == succeeded(linux)


def test_text_arrives_as_it_is(tandem, dense_model):
    def linux(*flags, **options):
        command = [LINUX, "tokenize", "-m", dense_model, *flags]
        return succeeded(subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options))

    for text in ("*", 'é 模型 😀 "a\\" b\\'):
        assert succeeded(tandem("tokenize", "-m", dense_model, "-p", text)) == linux("-p", text)
    raw = "a\r\n\x1a\nb"
    assert succeeded(tandem("tokenize", "-m", dense_model, "--stdin", stdin=raw)) == linux("--stdin", input=raw)
    assert b"\r" not in subprocess.run([BINARY, "--version"], capture_output=True, check=True).stdout


def test_paths_in_configs_and_the_environment(serve, folder, dense_model):
    model = shutil.copy(dense_model, folder / "modèle 模型.gguf")
    (folder / "配置.yaml").write_text(f"name: 名\nparameters:\n  model: {windows(model)}\n")
    server = serve(None, "--log-file", windows(folder / "日志.log"), env={"MODELS_PATH": windows(folder)})
    assert server.call("/v1/completions", {"model": "名", "prompt": "a", "max_tokens": 2})["choices"]
    assert "listening" in (folder / "日志.log").read_text()


def test_a_coloured_log_can_be_redirected(tandem, dense_model):
    log = tandem("run", "-m", dense_model, "-p", "a", "-n", 1, "--log-colors").stderr
    assert "\x1b[32minfo\x1b[m: loaded" in log


def test_the_line_editor(environment, dense_model):
    command = ["wine", PROGRAM, "run", "-m", dense_model, "--chat-template", TELLTALE, "--no-history"]
    with Terminal(command, environment) as terminal:
        terminal.expect("/bye leaves[^>]*>")
        # Each key waits for the last to show, since keys that come together are taken for a paste.
        for keys, message in [
            (["@é模", "型"], "@é模型"),
            (["@x\ry"], "@x\ny"),
            (["@C:\\src\\"], "@C:\\src\\"),
            (["@a", "\\", "\r", "b"], "@a\nb"),
            (["dropped", "\x03", "@z"], "@z"),
        ]:
            for key in keys:
                terminal.send(key)
                terminal.expect({"\r": r"\.", "\x03": r"\n[^>]*>"}.get(key, re.escape(key[-3:].split("\r")[-1])))
            terminal.send("\r")
            assert json.loads(terminal.expect("GOT(.*)END[^>]*>")[1]) == message
        assert b"Ctrl-D leaves" not in terminal.seen
        terminal.send("\x04")
        assert terminal.wait() == 0


def test_a_model_that_is_being_served_can_be_removed(tandem, serve, hub, folder, dense_model):
    hub.files["m-Q4_K_M.gguf"] = dense_model.read_bytes()
    env = {"HF_ENDPOINT": hub.url, "TANDEM_CACHE": windows(folder), "no_proxy": "*"}
    server = serve(succeeded(tandem("pull", REPOSITORY, env=env)).strip())
    before = chat(server, LONG)[1]
    succeeded(tandem("rm", REPOSITORY, env=env))
    assert REPOSITORY not in succeeded(tandem("list", env=env)) and not list(folder.rglob("*.gguf"))
    assert chat(server, LONG)[1] == before
    server.stop()
    assert not [path for path in folder.rglob("*") if path.is_file()]


def test_a_long_path(tandem, folder, dense_model):
    deep = folder / ("a" * 200) / ("b" * 200)
    deep.mkdir(parents=True)
    assert "qwen3" in succeeded(tandem("inspect", windows(shutil.copy(dense_model, deep))))


def test_a_port_is_not_shared(serve, tandem, dense_model):
    result = tandem("serve", "-m", dense_model, "--port", serve(dense_model).port)
    assert result.returncode == 1 and "the port is in use" in result.stderr, result.stderr


def test_ranks_are_refused(tandem, dense_model):
    result = tandem("run", "-m", dense_model, "-p", "a", env={"PMI_SIZE": "2"})
    assert result.returncode == 1 and "no MPI on Windows" in result.stderr


def test_the_disk_cache_is_reused_after_a_restart(serve, folder, hybrid_model):
    first = serve(hybrid_model, "--cache-dir", windows(folder))
    reused, answer = chat(first, LONG)
    first.stop()
    assert reused == 0 and entries(folder) and not first.warnings()
    reused, again = chat(serve(hybrid_model, "--cache-dir", windows(folder)), LONG)
    assert reused > 500 and again == answer


def test_a_pull_resumes_and_links_its_projector(tandem, hub, folder, tmp_path):
    model, projector = write_seeing_model(tmp_path, "qwen3vl")
    hub.files = {"sub/m-Q4_K_M.gguf": model.read_bytes(), "mmproj-F16.gguf": projector.read_bytes()}
    hub.faults["sub/m-Q4_K_M.gguf"] = [Fault(cut_after=5000)]
    env = {"HF_ENDPOINT": hub.url, "TANDEM_CACHE": windows(folder), "no_proxy": "*"}
    pulled = unix(succeeded(tandem("pull", REPOSITORY, env=env)))
    assert pulled.read_bytes() == model.read_bytes()
    assert [path.read_bytes() for path in pulled.parent.glob("*mmproj*")] == [projector.read_bytes()]
    hub.stop()
    assert unix(succeeded(tandem("pull", REPOSITORY, "--offline", env=env))) == pulled
    assert REPOSITORY in succeeded(tandem("list", env=env))
    succeeded(tandem("rm", REPOSITORY, env=env))
    assert not list(folder.rglob("*.gguf"))


@pytest.mark.parametrize("name", ["C:m-Q4_K_M.gguf", "a\\..\\..\\m-Q4_K_M.gguf", "nul.Q4_K_M.gguf"])
def test_a_name_that_windows_forbids_is_not_downloaded(tandem, hub, dense_model, name):
    hub.files[name] = dense_model.read_bytes()
    assert tandem("pull", REPOSITORY, env={"HF_ENDPOINT": hub.url, "no_proxy": "*"}).returncode == 1
    assert hub.downloads == []


def test_a_certificate_is_refused_unless_it_is_trusted(tandem, folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = MockHub(context)
    try:
        env = {"HF_ENDPOINT": secure.url, "no_proxy": "*", "SSL_CERT_FILE": "", "CURL_CA_BUNDLE": ""}
        result = tandem("pull", REPOSITORY, env=env)
        assert result.returncode == 1 and "certificate" in result.stderr and secure.seen == []
        tandem("pull", REPOSITORY, env=env | {"SSL_CERT_FILE": windows(certificate)})
        assert secure.seen
    finally:
        secure.stop()


def test_a_trained_model_is_pulled_and_chats(tandem, serve, monkeypatch):
    monkeypatch.setattr("trained.BINARY", LINUX)
    expected = trained()
    # With neither variable, the store is in %LOCALAPPDATA%, and the system's certificates are trusted.
    env = {name: value for name, value in os.environ.items() if name.startswith("HF_")}
    env |= {"TANDEM_CACHE": "", "SSL_CERT_FILE": "", "CURL_CA_BUNDLE": "", "SSL_CERT_DIR": ""}
    path = succeeded(tandem("pull", CHAT_MODEL, env=env)).strip()
    assert "\\AppData\\Local\\tandem\\" in path
    try:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        servers = (serve(path), serve(expected, program=[LINUX]))
        ours, linux = (chat(server, question, temperature=0, max_tokens=24)[1] for server in servers)
        assert "Paris" in "".join(token["token"] for token in ours["content"])
        assert ours == linux
        servers[0].stop()
    finally:
        succeeded(tandem("rm", CHAT_MODEL, env=env))


@needs_reference
@pytest.mark.parametrize("name", ["", "qwen4", "families"])
def test_reference_models(name):
    run_tool(TOOLS / "check_models.py", REFERENCE / name, "--", BINARY, "serve")


@needs_reference
def test_log_probabilities_are_those_of_linux(serve):
    for path in sorted(REFERENCE.glob("**/models/cases.json")):
        for model in sorted({case["model"] for case in json.loads(path.read_text())}):
            servers = [serve(path.parent / model, program=[program]) for program in (BINARY, LINUX)]
            body = {"prompt": [5 + index * 7 % 90 for index in range(100)], "n_predict": 16, "n_probs": 5, "seed": 1}
            ours, linux = (server.call("/completion", body)["completion_probabilities"] for server in servers)
            for server in servers:
                server.stop()
            gap = max(abs(a["logprob"] - b["logprob"]) for a, b in zip(ours, linux, strict=True))
            # A DeltaNet's decay takes log1pf, which the C runtimes round differently.
            if b".ssm.state_size" in (path.parent / model).read_bytes():
                assert [token["id"] for token in ours] == [token["id"] for token in linux], model
                assert gap < 0.001, model
            else:
                assert ours == linux, model


@needs_reference
@pytest.mark.parametrize("cases", [None, "field", "formats"])
def test_agents(cases):
    which = ["--cases", TOOLS / f"agents/cases_{cases}.py"] if cases else []
    run_tool(TOOLS / "agents/check_agents.py", "--templates", REFERENCE / "templates", *which, "--", BINARY, "serve")


def test_without_a_driver_it_runs_on_the_cpu(tandem):
    assert "CUDA0" not in succeeded(tandem("--list-devices", env={"CUDA_VISIBLE_DEVICES": "0"}))


@pytest.fixture
def driver():
    """The variables for the stand-in, which meanwhile lies beside the program."""
    fatbin = re.search(r"TANDEM_FATBIN:\w+=(.*)", (ROOT / "build/windows/CMakeCache.txt").read_text())[1]
    copy = Path(shutil.copy(STAND_IN, PROGRAM.parent))
    yield {"TANDEM_PTX_FILE": str(Path(fatbin).with_name("compute_80.ptx")), "CUDA_VISIBLE_DEVICES": "0"}
    copy.unlink()


@needs_cuda
@needs_reference
@pytest.mark.parametrize(("name", "flags"), [("qwen3-q4_k_m", []), ("qwen35moe-q4_k_m", ["--cpu-moe"])])
def test_a_model_runs_through_the_driver(driver, tmp_path, name, flags):
    log = tmp_path / "log"
    server = [BINARY, "serve", "-ngl", "all", "--log-file", log, *flags]
    run_tool(TOOLS / "check_models.py", REFERENCE, "--only", name, "--", *server, env=os.environ | driver)
    assert "CUDA0 holds" in log.read_text() and "warning" not in log.read_text()


@needs_cuda
def test_an_old_or_damaged_driver_is_named(tandem, driver):
    result = tandem("--list-devices", env=driver | {"TANDEM_PTX_DRIVER_VERSION": "11040"})
    assert "the NVIDIA driver supports CUDA 11.4" in result.stdout + result.stderr
    (PROGRAM.parent / "nvcuda.dll").write_text("damaged")
    result = tandem("--list-devices", env=driver)
    assert "nvcuda.dll cannot be loaded" in result.stdout + result.stderr

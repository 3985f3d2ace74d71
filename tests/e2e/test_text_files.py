"""Files as the editors and shells of Windows write them."""

import json
import urllib.request

import pytest

from conftest import DIRECT

GRAMMAR = '# a verdict\nroot ::= "fine" | "poor"\n'
TEMPLATE = "{% for m in messages %}\n\u00e9 {{ m.content }}\n{% endfor %}\n"


@pytest.fixture(params=["utf-8", "utf-16-le", "utf-16-be"])
def save(request, tmp_path):
    """Writes with a byte order mark and CRLF."""

    def write(name, text):
        (tmp_path / name).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(request.param))
        return tmp_path / name

    return write


def test_a_server_reads_them_as_plain_ones(serve, dense_model, save):
    flags = ["--api-key-file", save("keys", "# keys\rgreen\nblue\n"), "--grammar-file", save("g.gbnf", GRAMMAR)]
    flags += ["--chat-template-file", save("t.jinja", TEMPLATE), "-spf", save("system", "one\ntwo\n")]
    server = serve(dense_model, "-c", 256, *flags)

    def post(path, body):
        headers = {"Authorization": "Bearer green", "Content-Type": "application/json"}
        with DIRECT.open(urllib.request.Request(server.url + path, json.dumps(body).encode(), headers)) as response:
            return json.load(response)

    prompt = post("/apply-template", {"messages": [{"role": "user", "content": "hi"}]})["prompt"]
    assert prompt == "\u00e9 one\ntwo\n\u00e9 hi\n"
    assert post("/completion", {"prompt": "a", "n_predict": 8})["content"] in ("fine", "poor")
    assert server.refusal("/props")[0] == 401


def test_a_prompt_reads_as_if_typed(tandem, dense_model, save):
    def run(*flags):
        result = tandem(*flags, "-m", dense_model)
        assert result.returncode == 0, result.stderr
        return result.stdout

    text = "a\n\U0001f600 b"
    file = save("prompt", text + "\n")
    assert run("tokenize", "--ids", "-f", file) == run("tokenize", "--ids", "-p", text + "\n")
    assert run("run", "-n", 2, "--temp", 0, "-f", file) == run("run", "-n", 2, "--temp", 0, "-p", text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (GRAMMAR.encode("utf-16-le"), "UTF-16"),
        (GRAMMAR.encode("utf-32"), "UTF-32"),
        (GRAMMAR.encode("utf-16")[:-1], "UTF-16"),
        (b"\n# caf\xe9", ":2: the text is not UTF-8"),
    ],
    ids=["empty", "unmarked", "utf-32", "cut", "latin-1"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tandem, dense_model, tmp_path, data, cause):
    (tmp_path / "g.gbnf").write_bytes(data)
    result = tandem("plan", "-m", dense_model, "--grammar-file", tmp_path / "g.gbnf")
    assert result.returncode != 0
    assert "g.gbnf" in result.stderr and cause in result.stderr

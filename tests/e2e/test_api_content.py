"""What a client sends reaches the model, and its options take effect."""

import json

import pytest

from api_kit import APIS, CHAT, HELLO, MESSAGES, RESPONSES, ask, prompt_of, question, serve_script, user
from scripted_model import call_pieces

SWITCH = {
    "type": "object",
    "properties": {"on": {"type": "boolean"}},
    "required": ["on"],
    "additionalProperties": False,
}
FILLER = "x" * 40


def prompt_tokens(server, api, request):
    usage = server.call(api, request | {"max_tokens": 1, "cache_prompt": False})["usage"]
    return usage["prompt_tokens" if api == CHAT else "input_tokens"]


def assert_reaches_prompt(server, api, request):
    """`request` makes a body around a text, each further byte of which must cost a token."""
    growth = prompt_tokens(server, api, request("x" + FILLER)) - prompt_tokens(server, api, request("x"))
    assert growth == len(FILLER), request("TEXT")


def tool_step(content, **fields):
    call = {"type": "tool_use", "id": "1", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": content, **fields}
    return [user("Hi"), {"role": "assistant", "content": [call]}, user([result])]


def test_every_field_of_a_block_reaches_the_prompt(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO)
    found = {"type": "search_result", "source": "s", "title": "t", "content": [{"type": "text", "text": "c"}]}
    text = {"type": "document", "source": {"type": "text", "data": "d"}}
    pdf = {"type": "document", "source": {"type": "base64", "data": "AAAA"}}
    hosted = {"type": "mcp_tool_result"}
    for block, key in [(found, "source"), (found, "title"), (text, "context"), (pdf, "title"), (hosted, "content")]:
        assert_reaches_prompt(server, MESSAGES, lambda note, b=block, k=key: {"messages": tool_step([b | {k: note}])})
    plain, good, failed = (
        prompt_tokens(server, MESSAGES, {"messages": tool_step("3", **flag)})
        for flag in ({}, {"is_error": False}, {"is_error": True})
    )
    assert plain == good < failed
    for kind in ("local_shell_call", "local_shell_call_output"):
        assert_reaches_prompt(server, RESPONSES, lambda note, k=kind: {"input": [{"type": k, "a": note}, user("Hi")]})


def test_legacy_and_custom_calls_in_a_history(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO)
    function = {"name": "f", "arguments": '{"input": "a"}'}

    def prompt(role, **call):
        return prompt_of(server, messages=[user("Hi"), {"role": "assistant", **call}, {"role": role, "content": "3"}])

    expected = prompt("tool", tool_calls=[{"function": function}])
    assert prompt("function", function_call=function) == expected
    assert prompt("tool", tool_calls=[{"type": "custom", "custom": {"name": "f", "input": "a"}}]) == expected


def test_a_loaded_tool_is_defined_in_place(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO)
    search = {"name": "find", "description": FILLER * 4, "input_schema": SWITCH}
    client_search = {"type": "tool_search", "execution": "client", "description": FILLER * 4, "parameters": SWITCH}

    def messages(note):
        lamp = {"name": "lamp", "description": note, "input_schema": SWITCH, "defer_loading": True}
        return {"tools": [lamp, search], "messages": tool_step([{"type": "tool_reference", "tool_name": "lamp"}])}

    def responses(kind):
        def request(note):
            item = {"type": kind, "tools": [{"type": "function", "name": "lamp", "description": note}]}
            return {"tools": [client_search], "input": [user("Hi"), {"type": "tool_search_call"}, item]}

        return request

    for api, tool, request in [
        (MESSAGES, search, messages),
        (RESPONSES, client_search, responses("tool_search_output")),
        (RESPONSES, client_search, responses("additional_tools")),
    ]:
        server.call(api, question(api, tools=[tool], max_tokens=1))
        server.call(api, request("Lights.") | {"max_tokens": 1})
        status = server.call("/status")
        second, first = status["recent"][:2]
        assert second["reused_tokens"] >= first["prompt_tokens"] - 2 * status["pages"]["tokens_per_page"] > 0
        assert_reaches_prompt(server, api, request)


def test_a_client_side_tool_search_is_called_in_its_own_shape(serve, tmp_path):
    server = serve_script(serve, tmp_path, call_pieces("tool_search", '{"query": "lamp"}'))
    tools = [{"type": "tool_search", "execution": "client"}]
    [item] = server.call(RESPONSES, question(RESPONSES, tools=tools))["output"]
    assert (item["type"], item["execution"], item["arguments"]) == ("tool_search_call", "client", {"query": "lamp"})


def test_a_custom_tool_on_chat(serve, tmp_path):
    server = serve_script(serve, tmp_path, call_pieces("patch", '{"input": "a\\n', '\\"b\\""}'))
    request = question(CHAT, tools=[{"type": "custom", "custom": {"name": "patch"}}])
    [call] = server.call(CHAT, request)["choices"][0]["message"]["tool_calls"]
    assert (call["type"], call["custom"]) == ("custom", {"name": "patch", "input": 'a\n"b"'})
    deltas = [event["choices"][0]["delta"] for event in ask(server, CHAT, request | {"stream": True}).events()]
    assert "".join(part["custom"]["input"] for delta in deltas for part in delta.get("tool_calls", [])) == 'a\n"b"'


@pytest.mark.parametrize("api", APIS)
def test_a_strict_tool_gets_no_arguments_that_its_schema_forbids(serve, tmp_path, api):
    server = serve_script(serve, tmp_path, call_pieces("lamp", '{"wrong": 1}'))

    def reply(strict):
        tool = {"name": "lamp", "input_schema" if api == MESSAGES else "parameters": SWITCH, "strict": strict}
        tools = [{"type": "function", "function": tool} if api == CHAT else tool]
        return json.dumps(server.call(api, question(api, tools=tools, max_tokens=24, temperature=0)))

    assert "wrong" in reply(False)
    assert "wrong" not in reply(True)


def test_a_lazy_grammar_waits_for_its_trigger(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO)
    request = {"grammar": 'root ::= "there?"', "grammar_lazy": True, "max_tokens": 8}
    for trigger in ({"type": 1, "value": "there"}, {"type": 2, "value": "o (th)"}):
        lazy = request | {"grammar_triggers": [trigger]}
        assert server.call("/completion", lazy | {"prompt": "a"})["content"] == "Hello there?"
        assert server.call(CHAT, question(CHAT, **lazy))["choices"][0]["message"]["content"] == "Hello there?"
    assert "grammar_triggers" in server.refusal("/completion", request | {"prompt": "a"})[1]


def test_a_gap_in_too_much_text_is_reported_or_refused(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO, "-c", 256)
    assert not server.call("/infill", {"input_prefix": "a", "input_suffix": "z"})["truncated"]
    for long in ({"input_prefix": "a" * 500}, {"input_suffix": "a" * 500}, {"input_extra": [{"text": "a" * 500}]}):
        assert server.call("/infill", {"input_prefix": "a"} | long)["truncated"]
    short, full = (server.call("/v1/completions", {"prompt": "a" * size, "suffix": "z"})["usage"] for size in (1, 240))
    assert full["prompt_tokens"] - short["prompt_tokens"] == 239
    status, message = server.refusal("/v1/completions", {"prompt": "a", "suffix": "z" * 500})
    assert status == 400 and "prompt is too long" in message


def test_embeddings_are_normalised_as_asked(serve, dense_model):
    server = serve(dense_model, "--embeddings")

    def embed(norm):
        values = server.call("/v1/embeddings", {"input": "abc", "embd_normalize": norm})["data"][0]["embedding"]
        assert server.call("/embedding", {"content": "abc", "embd_normalize": norm})[0]["embedding"] == [values]
        return values

    raw = embed(-1)
    lengths = {p: sum(abs(x) ** p for x in raw) ** (1 / p) for p in (1, 2, 3)} | {0: max(map(abs, raw)) / 32760}
    assert lengths[2] != pytest.approx(1)
    for norm, length in lengths.items():
        assert embed(norm) == pytest.approx([x / length for x in raw], rel=1e-5)

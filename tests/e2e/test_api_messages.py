"""Anthropic's /v1/messages, through the official SDK where it can say the same."""

import json

import anthropic
import jsonschema
import pytest

from api_kit import (
    ARGUMENTS,
    HELLO,
    LOOKUP,
    MESSAGES,
    WEATHER,
    anthropic_client,
    ask,
    assert_same_prompt,
    question,
    serve_script,
    user,
)
from scripted_model import call_pieces

TOOLS = [{"name": "weather", "input_schema": WEATHER}]


def create(client, stream, **request):
    request = {"model": "any", "max_tokens": 200, "messages": [user("Hi")]} | request
    if not stream:
        return client.messages.create(**request)
    with client.messages.stream(**request) as events:
        return events.get_final_message()


@pytest.mark.parametrize("stream", [False, True])
def test_tool_loop(serve, tmp_path, stream):
    client = anthropic_client(serve_script(serve, tmp_path, LOOKUP))
    request = {"messages": [user("What is the weather?")], "tools": TOOLS, "thinking": {"type": "adaptive"}}
    first = create(client, stream, **request)
    thinking, text, call = first.content
    assert (thinking.thinking, text.text, call.name, call.input) == ("I should look.", "Looking.", "weather", ARGUMENTS)
    assert first.stop_reason == "tool_use"

    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "Sun."}]}
    request["messages"] += [{"role": "assistant", "content": first.content}, user([result])]
    second = create(client, stream, **request)
    assert ([block.text for block in second.content], second.stop_reason) == (["It is sunny."], "end_turn")
    assert second.usage.cache_read_input_tokens > first.usage.input_tokens - 32
    counted = client.messages.count_tokens(model="any", **request).input_tokens
    assert counted == second.usage.input_tokens + second.usage.cache_read_input_tokens


def test_history_becomes_the_prompt_of_the_same_chat(serve, tmp_path):
    server = serve_script(serve, tmp_path, HELLO)
    blocks = [
        {"type": "thinking", "thinking": "Hmm.", "signature": "s"},
        {"type": "redacted_thinking", "data": "AAAA"},
        {"type": "tool_use", "id": "1", "name": "weather", "input": ARGUMENTS},
    ]
    more = "And tomorrow? " * 4
    answer = [{"type": "text", "text": more}, {"type": "tool_result", "tool_use_id": "1", "content": "Sun."}]
    request = {
        "system": [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: v=1;", "Be kind.")],
        "messages": [user("Hi"), {"role": "assistant", "content": blocks}, user(answer)],
        "tools": [*TOOLS, {"type": "web_search_20250305", "name": "web_search"}],
    }
    call = {"id": "1", "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}}
    messages = [
        {"role": "system", "content": "Be kind."},
        user("Hi"),
        {"role": "assistant", "reasoning_content": "Hmm.", "tool_calls": [call]},
        {"role": "tool", "content": "Sun."},
        user(more),
    ]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
    assert_same_prompt(server, MESSAGES, request, messages=messages, tools=tools)


@pytest.mark.parametrize("stream", [False, True])
def test_stop_reasons(serve, tmp_path, stream):
    client = anthropic_client(serve_script(serve, tmp_path, HELLO))
    stopped = create(client, stream, stop_sequences=["o th"])
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == ("Hell", "stop_sequence", "o th")
    cut = create(client, stream, max_tokens=2)
    assert (cut.content[0].text, cut.stop_reason, cut.usage.output_tokens) == ("Hello there", "max_tokens", 2)


def test_a_call_cut_short_never_looks_whole(serve, tmp_path):
    server = serve_script(serve, tmp_path, call_pieces("weather", '{"city": "Os', 'lo"}'))
    request = question(MESSAGES, tools=TOOLS, max_tokens=3)
    whole = server.call(MESSAGES, request)
    assert (whole["content"], whole["stop_reason"]) == ([], "max_tokens")
    events = ask(server, MESSAGES, request | {"stream": True}).events()
    assert "".join(event.get("delta", {}).get("partial_json", "") for event in events).endswith('"Os')


def test_overflow(serve, tmp_path):
    client = anthropic_client(serve_script(serve, tmp_path, HELLO, "-c", 256))
    for stream in (False, True):
        with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > \d+ maximum"):
            create(client, stream, messages=[user("x" * 300)])


def test_random_output_follows_the_format_and_the_tool_choice(serve, dense_model):
    client = anthropic_client(serve(dense_model))
    for seed in range(6):
        request = {"max_tokens": 1000, "extra_body": {"seed": seed}}
        shaped = create(client, True, output_config={"format": {"type": "json_schema", "schema": WEATHER}}, **request)
        jsonschema.validate(json.loads(shaped.content[0].text), WEATHER)
        choice = {"type": "any", "disable_parallel_tool_use": True}
        [call] = create(client, True, tools=TOOLS, tool_choice=choice, **request).content
        jsonschema.validate(call.input, WEATHER)


def test_model_list(serve, dense_model):
    client = anthropic_client(serve(dense_model, "--alias", "claude-local"))
    assert [model.id for model in client.models.list()] == ["claude-local"]

"""What the API tests share: clients for a server on loopback, and the scripts that its model follows."""

import http.client
import json
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import anthropic
import openai

from scripted_model import call_pieces, write_scripted_model

PATIENCE_SECONDS = 120
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
APIS = [CHAT, MESSAGES, RESPONSES]

HELLO = ["Hello", " there", "!!"]
THOUGHT = ["I should", " look.", "</think>"]
LOOKUP = [*THOUGHT, "Looking.", *call_pieces("weather", '{"city": "Os', 'lo", "days": 2}')]
ARGUMENTS = {"city": "Oslo", "days": 2}
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 12},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    "required": ["city", "days"],
    "additionalProperties": False,
}
# The scripted model takes far longer over this than any test waits.
ENDLESS = {"prompt": "x", "n": 64, "ignore_eos": True, "stream": True}


def serve_script(serve, folder, pieces, *flags, endless=False, **options):
    path = folder / f"scripted-{len(list(folder.glob('*.gguf')))}.gguf"
    model = write_scripted_model(path, pieces, after_tool=["It is", " sunny."], endless=endless)
    return serve(model, "-t", 1, *flags, **options)


def openai_client(server, key="none"):
    return openai.OpenAI(
        base_url=server.url + "/v1",
        api_key=key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def anthropic_client(server, key="none"):
    return anthropic.Anthropic(
        base_url=server.url,
        api_key=key,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def user(content):
    return {"role": "user", "content": content}


def question(api, text="Hi", **fields):
    """A request with one turn, in the terms of `api`."""
    return {"input" if api == RESPONSES else "messages": [user(text)]} | fields


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)

    def events(self):
        lines = [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data: ")]
        return [json.loads(line) for line in lines if line != "[DONE]"]


@contextmanager
def send(server, path, body=None, headers=None, method=None):
    """Yields the connection with the answer unread, and then hangs up. Bytes are sent as they are."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method or ("GET" if data is None else "POST"), path, data, headers or {})
        yield connection


def ask(server, path, body=None, headers=None, method=None):
    with send(server, path, body, headers, method) as connection:
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())


def next_event(response):
    while line := response.readline():
        if line.startswith(b"data: "):
            return json.loads(line.removeprefix(b"data: "))
    raise EOFError


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def prompt_of(server, **chat_request):
    return server.call("/apply-template", chat_request)["prompt"]


def assert_same_prompt(server, api, request, **chat_request):
    """The chat request finds every whole page of its prompt in the cache that `request` left, and is no longer."""
    server.call(api, request | {"max_tokens": 1})
    server.call(CHAT, chat_request | {"max_tokens": 1})
    status = server.call("/status")
    second, first = status["recent"][:2]
    page = status["pages"]["tokens_per_page"]
    assert second["prompt_tokens"] == first["prompt_tokens"]
    assert second["reused_tokens"] >= (first["prompt_tokens"] - 1) // page * page > 0

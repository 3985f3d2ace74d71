"""Embeddings through the `openai` SDK, against Qwen3's arithmetic in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

from api_kit import openai_client
from random_model import HEAD_SIZE, HEADS, KV_HEADS, LAYERS, TOKENS, write_model

TEXTS = ["a", "quick brown fox, " * 9, "über"]
END = TOKENS.index("<|im_end|>")


def hidden_states(path, tokens):
    tensors = {t.name.removesuffix(".weight"): t.data.astype(np.float64) for t in gguf.GGUFReader(path).tensors}
    angles = np.arange(len(tokens))[:, None, None] * 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * tensors[name]

    def heads(x, name, turns=True):
        x = (x @ tensors[name].T).reshape(len(tokens), -1, HEAD_SIZE)
        if turns:
            low, high = np.split(norm(x, f"{name}_norm"), 2, -1)
            x = np.concatenate([(turned := (low + 1j * high) * np.exp(1j * angles)).real, turned.imag], -1)
        return x if x.shape[1] == HEADS else x.repeat(HEADS // KV_HEADS, 1)

    x = tensors["token_embd"][tokens]
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        h = norm(x, block + "attn_norm")
        scores = np.einsum("qhd,khd->hqk", heads(h, block + "attn_q"), heads(h, block + "attn_k"))
        weights = np.tril(np.exp(scores / HEAD_SIZE**0.5))
        mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), heads(h, block + "attn_v", False))
        x = x + mixed.reshape(len(tokens), -1) @ tensors[block + "attn_output"].T
        gate, up = (norm(x, block + "ffn_norm") @ tensors[block + name].T for name in ("ffn_gate", "ffn_up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ tensors[block + "ffn_down"].T
    return norm(x, "output_norm")


def embed(server, inputs, **fields):
    return [item.embedding for item in openai_client(server).embeddings.create(model="m", input=inputs, **fields).data]


@pytest.mark.parametrize(("flags", "pool"), [((), -1), (("--pooling", "mean"), slice(None)), (("--pooling", "cls"), 0)])
def test_each_pooling_in_both_encodings(serve, tmp_path, flags, pool):
    model = write_model(tmp_path / "m.gguf", keys={"qwen3.pooling_type": 3, "tokenizer.ggml.add_eos_token": True})
    server = serve(model, *flags, "-ub", 24, "-ctk", "f32", "-ctv", "f32")
    expected = np.array([np.atleast_2d(hidden_states(model, [*text.encode(), END])[pool]).mean(0) for text in TEXTS])
    for width, fields in ((64, {"encoding_format": "float"}), (16, {"encoding_format": "float", "dimensions": 16})):
        unit = expected[:, :width] / np.linalg.norm(expected[:, :width], axis=1, keepdims=True)
        np.testing.assert_allclose(embed(server, TEXTS, **fields), unit, atol=1e-5)

    floats = embed(server, TEXTS, encoding_format="float")
    client = openai_client(server).with_options()
    client._strict_response_validation = False  # Its own default, base64, does not pass its schema.
    reply = client.embeddings.create(model="m", input=TEXTS)
    assert [item.embedding for item in reply.data] == floats
    assert reply.usage.prompt_tokens == sum(len(text.encode()) + 1 for text in TEXTS)
    assert server.call("/embedding", {"content": TEXTS[0]}) == [{"index": 0, "embedding": floats[:1]}]


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_the_same_bits_in_a_crowd_and_from_the_cache(serve, hybrid_model, pooling):
    inputs = [[*range(40, 110), *range(index % 50)] for index in range(300)]
    flags = ("--embeddings", "--pooling", pooling)
    expected = embed(serve(hybrid_model, *flags, "-np", 1, "--no-cache-prompt"), inputs[:50], encoding_format="float")
    crowded = serve(hybrid_model, *flags, "-c", 256, "-ub", 19)
    with ThreadPoolExecutor(1) as other:
        reply = other.submit(crowded.call, "/completion", {"prompt": "abab" * 9, "n_predict": 200, "ignore_eos": True})
        assert embed(crowded, inputs, encoding_format="float") == expected * 6
        assert reply.result()["tokens_predicted"] == 200


def test_refusals(serve, dense_model):
    status, message = serve(dense_model).refusal("/v1/embeddings", {"input": "a"})
    assert status == 501 and "--embeddings" in message
    server = serve(dense_model, "--embeddings", "-c", 64)
    for fields, cause in (
        ({}, "'input' is missing"),
        ({"input": ["a", ""]}, "empty"),
        ({"input": "a" * 64}, "too long"),
        ({"input": "a", "dimensions": 65}, "dimensions"),
        ({"input": "a", "encoding_format": "hex"}, "float or base64"),
    ):
        status, message = server.refusal("/v1/embeddings", fields)
        assert status == 400 and cause in message, message

"""One model, written in the ways that other converters write it."""

import numpy as np
import pytest

from random_model import LAYERS, tensor_shapes, write_model


def logprobs(serve, model, *flags):
    answer = serve(model, "-c", 256, *flags).call(
        "/completion", {"prompt": "the thin one", "n_predict": 1, "n_probs": 9}
    )
    return answer["completion_probabilities"][0]["top_logprobs"]


@pytest.mark.parametrize("architecture", ["qwen2", "qwen35moe"])
def test_fused_qkv_gives_the_same_bits(serve, tmp_path, architecture):
    is_hybrid = architecture == "qwen35moe"
    shapes, random = tensor_shapes(is_hybrid, is_hybrid), np.random.default_rng(2)
    apart, fused = {}, {}
    for layer in range(is_hybrid, LAYERS):
        for kind, rank in (("weight", 2), ("bias", 1)):
            names = {f"blk.{layer}.attn_{x}.{kind}": shapes[f"blk.{layer}.attn_{x}.weight"][:rank] for x in "qkv"}
            parts = {name: random.normal(0, 0.2, shape) for name, shape in names.items()}
            apart |= parts
            fused |= dict.fromkeys(parts) | {f"blk.{layer}.attn_qkv.{kind}": np.concatenate(list(parts.values()))}
    first = write_model(tmp_path / "apart.gguf", architecture, tensors=apart)
    second = write_model(tmp_path / "fused.gguf", architecture, tensors=fused)
    assert logprobs(serve, second) == logprobs(serve, first)


def test_yarn_attn_factor_does_not_replace_yarns_own(serve, tmp_path):
    keys = {"qwen3.rope.scaling.type": "yarn", "qwen3.rope.scaling.factor": 4.0}
    marked = write_model(tmp_path / "marked.gguf", keys=keys | {"qwen3.rope.scaling.yarn_attn_factor": 0.878})
    assert logprobs(serve, marked) == logprobs(serve, write_model(tmp_path / "plain.gguf", keys=keys))


def test_experts_per_token_replaces_the_files_count(serve, moe_model, tmp_path):
    three = write_model(tmp_path / "three.gguf", "qwen3moe", keys={"qwen3moe.expert_used_count": 3})
    assert logprobs(serve, moe_model, "--experts_per_token", 3) == logprobs(serve, three)


def test_a_head_that_cannot_draft_is_left_out(serve, dense_model, tmp_path):
    server = serve(dense_model, "-c", 256, "-md", write_model(tmp_path / "head.gguf", "dflash"))
    assert "runs without it" in "".join(server.warnings())

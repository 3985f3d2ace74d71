"""Five setups from bug reports against other programs, as their authors wrote them, on small models."""

import shlex

from random_model import write_model

HERE = ("--host", "127.0.0.1", "--prio", "0")
CHAT = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 6, "logprobs": True, "seed": 1}

CONFIG_A = """name: qwen3-test
parameters:
  model: qwen3-30b-a3b-fast.gguf
  backend: cuda12-llama-cpp
  temperature: 0.7
  top_k: 20
  top_p: 0.8
  min_p: 0
  repeat_penality: 1.05
overrides:
  - "qwen3moe.expert_used_count=int:{}"
context_size: 8192
"""

LINE_B = """--model M.gguf --host 0.0.0.0 --port 8085 --jinja --alias qwen3.6-35b --ctx-size 131072
--n-gpu-layers 999 --n-cpu-moe 32 --cache-type-k turbo3 --cache-type-v turbo3 --flash-attn on
--batch-size 1024 --ubatch-size 512 --parallel 1 --threads 6 --cont-batching --metrics"""

LINE_C = r"""--model M-00001-of-00006.gguf --alias Qwen3-Coder-480B-A35B-Instruct-GGUF:UD-Q4_K_XL --no-webui
--numa numactl --threads 32 --ctx-size 400000 --n-gpu-layers 63
-ot "blk\.(3|4|5|6|7|8|9|10|11|12|13)\.ffn_.*=CUDA0" -ot exps=CPU -ub 4096 -b 4096
--cache-type-k q4_1 --cache-type-v q4_1 --seed 3407 --prio 3 --temp 0.7 --top-p 0.8 --top-k 20
--repeat-penalty 1.05 --min-p 0.0 --log-colors --flash-attn --host 0.0.0.0 --jinja --port 11434"""

SECOND_LINE_C = """--no-webui --numa numactl --prio 2 --slots --jinja --no-mmap --threads 16 --ctx-size 262144
--no-context-shift --batch-size 4096 --ubatch-size 4096 --cache-type-k q8_0 --cache-type-v q8_0
--cache-reuse 256 --flash-attn --seed 3407 -b 4096 -ub 4096 -ngl 63 --parallel 1 --temp 0.7
--min-p 0.0 --top-p 0.8 --top-k 20 --repeat-penalty 1.05 -ts 10,10,3,1"""

LINE_D = '-m M.gguf -p "what is the sky blue?" -e -ngl 99 -n 256 -c 8192'

RULES_E = r"""- match:
    name: "^model\\.layers\\.(0|[1-9]|1[0-9]|2[0-3])\\.mlp\\.experts$"
  replace:
    class: ktransformers.operators.experts.KTransformersExpertsV2
    kwargs:
      generate_device: "cuda"
      generate_op: "KExpertsMarlin"
      prefill_device: "cuda"
      prefill_op: "KExpertsTorch"
"""

LINE_E = """--model_path CONFIG_DIR --gguf_path GGUF_DIR --architectures Qwen3MoeForCausalLM
--optimize_config_path rules.yaml --cpu_infer 18 --max_batch_size 4 --backend_type balance_serve
--port 8000 --chunk_size 1024 --cache_lens 16384 --max_new_tokens 4096"""


def answer(server, **fields):
    return server.call("/v1/chat/completions", CHAT | fields)["choices"][0]["logprobs"]["content"]


def assert_like_plain_flags(serve, tmp_path, line, model, *flags):
    server = serve(None, *shlex.split(line), *HERE, cwd=tmp_path)
    assert answer(server, temperature=0) == answer(serve(model, *flags), temperature=0)
    assert server.log().count("the model runs on the CPU") == 1
    return server


def test_a_config_with_an_override(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("random_model.EXPERTS", 12)
    model = write_model(tmp_path / "qwen3-30b-a3b-fast.gguf", "qwen3moe", {"qwen3moe.context_length": 8192})
    config = tmp_path / "qwen3-test.yaml"
    config.write_text(CONFIG_A.format(8))
    server = serve(None, "--models-path", tmp_path, *HERE)
    found = answer(server, model="qwen3-test")
    flags = "--override-kv qwen3moe.expert_used_count=int:8 --temp 0.7 --top-k 20 --top-p 0.8 --min-p 0"
    assert found == answer(serve(model, *flags.split()))
    (warning,) = server.warnings()
    assert f"{config}:9" in warning and "did you mean repeat_penalty?" in warning
    assert f"{config}:4: backend belongs at the top level" in server.log()
    assert server.call("/props")["default_generation_settings"]["n_ctx"] == 8192

    config.write_text(CONFIG_A.format(4))
    assert answer(server, model="qwen3-test")[0]["logprob"] != found[0]["logprob"]


def test_b_turboquant_on_a_hybrid(serve, tmp_path):
    model = write_model(tmp_path / "M.gguf", "qwen35moe")
    server = assert_like_plain_flags(serve, tmp_path, LINE_B, model, "-ctk", "turbo3", "-ctv", "turbo3")
    assert server.call("/v1/models")["data"][0]["id"] == "qwen3.6-35b"


def test_c_shards_and_a_long_context(serve, tmp_path):
    model = write_model(tmp_path / "M.gguf", "qwen3moe", tensors_per_shard=9, layers=4)
    assert model.name == "M-00001-of-00006.gguf"
    for line, kind in ((LINE_C, "q4_1"), (f"-m {model.name} {SECOND_LINE_C}", "q8_0")):
        assert_like_plain_flags(serve, tmp_path, line, model, "-ctk", kind, "-ctv", kind, "--repeat-penalty", 1.05)


def test_d_lookahead(tandem, tmp_path):
    write_model(tmp_path / "M.gguf")
    line = ["run", *shlex.split(LINE_D), "--prio", 0, "-s", 1]
    result = tandem(*line, "--lookahead", cwd=tmp_path)
    assert result.returncode == 0 and "n_accept" in result.stderr
    assert result.stdout == tandem(*line, "--spec-type", "none", cwd=tmp_path).stdout


def test_e_rules_by_module_name(serve, tmp_path):
    (tmp_path / "GGUF_DIR" / "Q4_K_M").mkdir(parents=True)
    model = write_model(tmp_path / "GGUF_DIR" / "Q4_K_M" / "M.gguf", "qwen3moe")
    (tmp_path / "rules.yaml").write_text(RULES_E)
    assert_like_plain_flags(serve, tmp_path, LINE_E, model)

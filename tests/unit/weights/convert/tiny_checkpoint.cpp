#include "weights/convert/tiny_checkpoint.h"

#include <limits>
#include <random>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/safetensors.h"
#include "weights/convert/convert.h"
#include "weights/quant/codec.h"

namespace tandem::convert {

using nlohmann::json;

void TinyCheckpoint::make(const std::string& model_type) {
  files = {{"config.json", R"({"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "head_dim": 8,
              "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 12, "rms_norm_eps": 1e-5,
              "max_position_embeddings": 512, "hidden_act": "silu"})"},
           {"tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
              "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2, "ab": 3, "abc": 4},
                        "merges": ["a b", ["ab", "c"]]},
              "added_tokens": [{"id": 5, "content": "<s>", "special": true},
                               {"id": 6, "content": "</s>", "special": true},
                               {"id": 7, "content": "<think>"}, {"id": 8, "content": "<|tool|>"}]})"}};
  configure(json{{"model_type", model_type}}.dump());
  tensors.clear();
  add("model.embed_tokens.weight", {12, 32});
  add("lm_head.weight", {12, 32});
  add("model.norm.weight", {32});
  add_to_layers("input_layernorm.weight", {32});
  add_to_layers("post_attention_layernorm.weight", {32});
  add_to_layers("self_attn.o_proj.weight", {32, 32});
  for (const auto& [name, rows] : std::map<std::string, uint64_t>{{"q", 32}, {"k", 16}, {"v", 16}}) {
    add_to_layers("self_attn." + name + "_proj.weight", {rows, 32});
    if (model_type == "qwen2") add_to_layers("self_attn." + name + "_proj.bias", {rows});
    if (model_type.starts_with("qwen3") && name != "v") add_to_layers("self_attn." + name + "_norm.weight", {8});
  }
  std::vector<std::string> feed_forwards{"mlp."};
  if (model_type == "qwen3_moe") {
    configure(R"({"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 40, "norm_topk_prob": true})");
    add_to_layers("mlp.gate.weight", {3, 32});
    feed_forwards = {"mlp.experts.0.", "mlp.experts.1.", "mlp.experts.2."};
  }
  for (const std::string& prefix : feed_forwards) {
    add_to_layers(prefix + "gate_proj.weight", {40, 32});
    add_to_layers(prefix + "up_proj.weight", {40, 32});
    add_to_layers(prefix + "down_proj.weight", {32, 40});
  }
}

void TinyCheckpoint::add(const std::string& name, const std::vector<uint64_t>& shape) {
  uint64_t count = 1;
  for (const uint64_t size : shape) count *= size;
  std::mt19937 random(++seed_);
  std::vector<float> values(count);
  for (float& value : values) value = (static_cast<float>(random() % 255) - 127) / 64;
  tensors[name] = {shape, values};
}

void TinyCheckpoint::add_to_layers(const std::string& name, const std::vector<uint64_t>& shape) {
  add("model.layers.0." + name, shape);
  add("model.layers.1." + name, shape);
}

void TinyCheckpoint::patch(const std::string& file, const std::string& changes) {
  json document = files.contains(file) ? json::parse(files[file]) : json::object();
  document.merge_patch(json::parse(changes));
  files[file] = document.dump();
}

void TinyCheckpoint::write() {
  json header;
  std::string data;
  for (const auto& [name, source] : tensors) {
    const size_t start = data.size();
    data.resize(start + quant::bytes_for(stored, source.values.size()));
    quant::encode(stored, source.values, reinterpret_cast<std::byte*>(data.data() + start));
    header[name] = {
        {"dtype", quant::info(stored).name}, {"shape", source.shape}, {"data_offsets", {start, data.size()}}};
  }
  dir.write("model.safetensors", test::safetensors_bytes(header.dump(), data));
  for (const std::string_view name : kDescriptionFiles) std::filesystem::remove(dir / name);
  for (const auto& [name, contents] : files) dir.write(name, contents);
}

formats::Gguf TinyCheckpoint::convert(std::optional<quant::Type> type) {
  write();
  convert_folder(dir.path(), dir / "out.gguf", type);
  return formats::Gguf::open(dir / "out.gguf");
}

std::string TinyCheckpoint::error(std::optional<quant::Type> type) {
  return test::error_of([&] { convert(type); });
}

const formats::Tensor& tensor_of(const formats::Gguf& gguf, const std::string& name) {
  const formats::Tensor* tensor = gguf.find(name);
  if (tensor == nullptr) throw std::runtime_error("no tensor " + name);
  return *tensor;
}

std::optional<int64_t> integer_of(const formats::Gguf& gguf, const std::string& key) {
  return gguf.metadata().integer(key, 0, std::numeric_limits<int64_t>::max());
}

double real_of(const formats::Gguf& gguf, const std::string& key) { return gguf.metadata().real(key, 0, 1e30).value(); }

}  // namespace tandem::convert

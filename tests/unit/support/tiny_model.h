#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/token.h"
#include "support/random_weights.h"
#include "support/temp_dir.h"
#include "weights/formats/gguf.h"
#include "weights/formats/gguf_writer.h"

namespace tandem::test {

/// The sizes are odd on purpose: none is a whole number of vectors, panels or slabs.
struct TinyShape {
  std::string architecture = "qwen3";
  size_t layers = 2;
  size_t width = 52;
  size_t heads = 6;
  size_t kv_heads = 2;
  size_t head_size = 20;
  size_t hidden = 75;
  size_t experts = 0;
  size_t experts_used = 0;
  bool tied = false;
  bool fused_experts = false;
  bool all_biases = false;
  std::vector<quant::Type> types{quant::Type::F32};  ///< The matrices take these in turn.

  // For the hybrids, in which every second layer attends.
  size_t key_heads = 2;
  size_t value_heads = 6;
  size_t key_size = 11;
  size_t value_size = 19;
  size_t taps = 4;

  /// If set, it changes a layer's head counts and sizes. The metadata has the unchanged ones.
  std::function<void(TinyShape&, size_t layer)> vary;

  TinyShape of_layer(size_t layer) const {
    TinyShape own = *this;
    if (vary) vary(own, layer);
    return own;
  }

  bool is_hybrid() const { return architecture.starts_with("qwen35") || architecture == "qwen3next"; }
  bool is_recurrent(size_t layer) const { return is_hybrid() && layer % 2 == 0; }
  size_t rotated() const { return is_hybrid() ? head_size / 4 * 2 : head_size; }
  size_t channels() const { return 2 * key_heads * key_size + value_heads * value_size; }
};

/// A model with random weights. Change its metadata or tensors, then open() it.
class TinyModel {
 public:
  static constexpr size_t kVocabulary = 259;  ///< The bytes, "ab", and two control tokens.
  static constexpr Token kEndToken = 258;
  static constexpr float kEpsilon = 1e-5F;
  static constexpr float kRopeBase = 5000;

  struct Tensor {
    quant::Type type;
    std::vector<uint64_t> dims;
    std::vector<std::byte> bytes;
  };

  explicit TinyModel(TinyShape model_shape) : shape(std::move(model_shape)) {
    describe();
    add_vocabulary();
    add_matrix("token_embd", {shape.width, kVocabulary}, 1);
    if (!shape.tied) add_matrix("output", {shape.width, kVocabulary});
    add_vector("output_norm.weight", shape.width, 1);
    const TinyShape whole = shape;
    for (size_t layer = 0; layer < whole.layers; ++layer) {
      shape = whole.of_layer(layer);
      add_layer("blk." + std::to_string(layer) + ".", shape.is_recurrent(layer));
    }
    shape = whole;
  }

  void set(const std::string& key, formats::Value value) {
    metadata.set(shape.architecture + "." + key, std::move(value));
  }

  void set_vector(const std::string& name, const std::vector<float>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    tensors[name] = {quant::Type::F32, {values.size()}, {bytes.begin(), bytes.end()}};
  }

  formats::Gguf open(std::string_view overrides = {}) const {
    std::vector<formats::TensorToWrite> list;
    list.reserve(tensors.size());
    for (const auto& entry : tensors) {
      const Tensor& tensor = entry.second;
      list.push_back(
          {entry.first, tensor.type, tensor.dims, [&](const formats::ByteSink& sink) { sink(tensor.bytes); }});
    }
    formats::write_gguf(folder_ / "tiny.gguf", metadata, list);
    return formats::Gguf::open(folder_ / "tiny.gguf", overrides.empty() ? std::vector<formats::Override>()
                                                                        : formats::parse_overrides(overrides));
  }

  TinyShape shape;
  formats::Metadata metadata;
  std::map<std::string, Tensor> tensors;

 private:
  void describe() {
    metadata.set("general.architecture", shape.architecture);
    const std::map<std::string, size_t> counts{{"block_count", shape.layers},
                                               {"context_length", 1024},
                                               {"embedding_length", shape.width},
                                               {"feed_forward_length", shape.hidden},
                                               {"attention.head_count", shape.heads},
                                               {"attention.head_count_kv", shape.kv_heads},
                                               {"attention.key_length", shape.head_size},
                                               {"expert_count", shape.experts},
                                               {"expert_used_count", shape.experts_used},
                                               {"expert_feed_forward_length", shape.experts > 0 ? shape.hidden : 0}};
    for (const auto& [key, count] : counts) {
      if (count > 0) set(key, static_cast<uint32_t>(count));
    }
    set("attention.layer_norm_rms_epsilon", kEpsilon);
    set("rope.freq_base", kRopeBase);
    if (!shape.is_hybrid()) return;
    const std::map<std::string, size_t> recurrence{{"full_attention_interval", 2},
                                                   {"rope.dimension_count", shape.rotated()},
                                                   {"ssm.conv_kernel", shape.taps},
                                                   {"ssm.state_size", shape.key_size},
                                                   {"ssm.group_count", shape.key_heads},
                                                   {"ssm.time_step_rank", shape.value_heads},
                                                   {"ssm.inner_size", shape.value_heads * shape.value_size}};
    for (const auto& [key, count] : recurrence) set(key, static_cast<uint32_t>(count));
  }

  void add_vocabulary() {
    std::vector<std::string> tokens;
    for (int byte = 0, hidden = 0; byte < 256; ++byte) {
      const bool is_hidden = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173;
      const int code = is_hidden ? 256 + hidden++ : byte;
      tokens.push_back(code < 128
                           ? std::string{static_cast<char>(code)}
                           : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
    }
    tokens.insert(tokens.end(), {"ab", "<|im_start|>", "<|im_end|>"});
    std::vector<int32_t> types(kVocabulary - 2, 1);
    types.resize(kVocabulary, 3);
    metadata.set("tokenizer.ggml.model", std::string("gpt2"));
    metadata.set("tokenizer.ggml.pre", std::string("qwen2"));
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata.set("tokenizer.ggml.merges", std::vector<std::string>{"a b"});
    metadata.set("tokenizer.ggml.eos_token_id", uint32_t{kEndToken});
  }

  void add_vector(const std::string& name, size_t size, float mean) {
    set_vector(name, random_floats(random_, size, 0.2F, mean));
  }

  void add_matrix(const std::string& stem, const std::vector<uint64_t>& dims, float size = 0) {
    const quant::Type type = shape.types[matrices_++ % shape.types.size()];
    const size_t count = dims[0] * dims[1] * (dims.size() > 2 ? dims[2] : 1);
    if (size == 0) size = 1 / std::sqrt(static_cast<float>(dims[0]));
    tensors[stem + ".weight"] = {type, dims, random_weights(random_, type, count, size)};
  }

  void add_projection(const std::string& stem, size_t columns, size_t rows, bool biased = false) {
    add_matrix(stem, {columns, rows});
    if (biased || shape.all_biases) add_vector(stem + ".bias", rows, 0);
  }

  void add_layer(const std::string& block, bool is_recurrent) {
    add_vector(block + "attn_norm.weight", shape.width, 1);
    add_vector(block + (shape.is_hybrid() ? "post_attention_norm.weight" : "ffn_norm.weight"), shape.width, 1);
    is_recurrent ? add_delta_net(block) : add_attention(block);
    shape.experts == 0 ? add_dense(block, "") : add_experts(block);
  }

  /// It forgets slowly, so that a wrong state shows long afterwards.
  void add_delta_net(const std::string& block) {
    const size_t values = shape.value_heads * shape.value_size;
    add_projection(block + "attn_qkv", shape.width, shape.channels());
    add_projection(block + "attn_gate", shape.width, values);
    if (shape.architecture == "qwen3next") {
      add_projection(block + "ssm_ba", shape.width, 2 * shape.value_heads);
    } else {
      add_projection(block + "ssm_beta", shape.width, shape.value_heads);
      add_projection(block + "ssm_alpha", shape.width, shape.value_heads);
    }
    add_vector(block + "ssm_conv1d.weight", shape.taps * shape.channels(), 0.2F);
    tensors[block + "ssm_conv1d.weight"].dims = {shape.taps, shape.channels()};
    set_vector(block + "ssm_a", random_floats(random_, shape.value_heads, 0.005F, -0.02F));
    add_vector(block + "ssm_dt.bias", shape.value_heads, 0);
    add_vector(block + "ssm_norm.weight", shape.value_size, 1);
    add_projection(block + "ssm_out", values, shape.width);
  }

  void add_attention(const std::string& block) {
    const bool is_qwen2 = shape.architecture == "qwen2";
    add_projection(block + "attn_q", shape.width, (shape.is_hybrid() ? 2 : 1) * shape.heads * shape.head_size,
                   is_qwen2);
    add_projection(block + "attn_k", shape.width, shape.kv_heads * shape.head_size, is_qwen2);
    add_projection(block + "attn_v", shape.width, shape.kv_heads * shape.head_size, is_qwen2);
    add_projection(block + "attn_output", shape.heads * shape.head_size, shape.width);
    if (shape.architecture.starts_with("qwen3")) {
      add_vector(block + "attn_q_norm.weight", shape.head_size, 1);
      add_vector(block + "attn_k_norm.weight", shape.head_size, 1);
    }
  }

  void add_dense(const std::string& block, const std::string& suffix) {
    add_projection(block + "ffn_gate" + suffix, shape.width, shape.hidden);
    add_projection(block + "ffn_up" + suffix, shape.width, shape.hidden);
    add_projection(block + "ffn_down" + suffix, shape.hidden, shape.width);
  }

  void add_experts(const std::string& block) {
    if (shape.is_hybrid()) {
      add_matrix(block + "ffn_gate_inp_shexp", {shape.width, 1});
      add_dense(block, "_shexp");
    }
    add_matrix(block + "ffn_gate_inp", {shape.width, shape.experts});
    add_matrix(block + "ffn_down_exps", {shape.hidden, shape.width, shape.experts});
    if (shape.fused_experts)
      return add_matrix(block + "ffn_gate_up_exps", {shape.width, 2 * shape.hidden, shape.experts});
    add_matrix(block + "ffn_gate_exps", {shape.width, shape.hidden, shape.experts});
    add_matrix(block + "ffn_up_exps", {shape.width, shape.hidden, shape.experts});
  }

  std::mt19937 random_{7};
  size_t matrices_ = 0;
  TempDir folder_;
};

inline std::vector<Token> random_tokens(std::mt19937& random, size_t count) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % TinyModel::kVocabulary);
  return tokens;
}

}  // namespace tandem::test

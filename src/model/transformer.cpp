#include "model/transformer.h"

#include <fmt/core.h>

#include "model/rope.h"

namespace tandem::model {
namespace {

// Far beyond any real model, and small enough that no product of them overflows.
constexpr size_t kMostLayers = 4096;
constexpr size_t kMostHeads = 4096;
constexpr size_t kLargestHead = 4096;
constexpr size_t kMostExperts = 65536;
constexpr size_t kWidest = size_t{1} << 22;

ops::AttentionShape read_attention_shape(const Reader& reader, size_t width) {
  ops::AttentionShape shape;
  shape.heads = reader.count("attention.head_count", kMostHeads);
  shape.kv_heads = reader.find_count("attention.head_count_kv", 1, shape.heads).value_or(shape.heads);
  if (shape.heads % shape.kv_heads != 0) {
    reader.reject("attention.head_count_kv",
                  fmt::format("is {}, which does not divide the {} query heads", shape.kv_heads, shape.heads));
  }
  shape.head_size = reader.find_count("attention.key_length", 2, kLargestHead).value_or(width / shape.heads);
  if (shape.head_size < 2 || shape.head_size > kLargestHead) {
    reader.reject("attention.head_count", fmt::format("is {}, which gives heads of {}", shape.heads, shape.head_size));
  }
  if (reader.find_count("attention.value_length", 1, kLargestHead).value_or(shape.head_size) != shape.head_size) {
    reader.reject("attention.value_length", fmt::format("must equal the key length, {}", shape.head_size));
  }
  return shape;
}

size_t attention_interval(const Reader& reader) {
  return reader.find_count("full_attention_interval", 1, kMostLayers).value_or(4);
}

/// The last blocks may predict further tokens, and have no part in the model's own answer. Some files declare them
/// and lack their tensors, and some of those do not count them either.
size_t count_layers(Reader& reader) {
  const size_t blocks = reader.count("block_count", kMostLayers);
  const size_t extra = reader.find_count("nextn_predict_layers", 0, blocks - 1).value_or(0);
  const std::string last = fmt::format("blk.{}.", blocks - 1);
  const bool last_is_a_layer = reader.has(last + "attn_norm.weight") && !reader.has(last + "nextn.eh_proj.weight") &&
                               blocks % attention_interval(reader) == 0;
  const size_t layers = last_is_a_layer ? blocks : blocks - extra;
  for (size_t index = layers; index < blocks; ++index) reader.pass_over(fmt::format("blk.{}.", index));
  return layers;
}

class LayerReader {
 public:
  LayerReader(Reader& reader, const TransformerTraits& traits, const ModelSpec& spec)
      : reader_(reader), traits_(traits), spec_(spec), width_(spec.width), shape_(spec.attention_shapes.front()) {
    const auto epsilon = reader.find_real("attention.layer_norm_rms_epsilon", 0, 1);
    if (!epsilon) reader.reject("attention.layer_norm_rms_epsilon", "is missing");
    epsilon_ = static_cast<float>(*epsilon);
    if (traits.experts == TransformerTraits::Experts::Always) experts_ = reader.count("expert_count", kMostExperts);
    if (traits.experts == TransformerTraits::Experts::Optional) {
      experts_ = reader.find_count("expert_count", 0, kMostExperts).value_or(0);
    }
  }

  ops::RmsNorm norm(const std::string& stem, size_t size) {
    return {reader_.vector(stem + ".weight", size), epsilon_, stem + ".weight"};
  }

  Layer layer(const std::string& block, bool is_recurrent) {
    Layer result{.mixer_norm = norm(block + "attn_norm", width_)};
    if (is_recurrent) {
      result.mixer = read_delta_net(reader_, block, spec_, *traits_.hybrid, epsilon_);
    } else {
      result.mixer = attention(block);
    }
    result.feed_forward_norm = norm(block + (traits_.hybrid ? "post_attention_norm" : "ffn_norm"), width_);
    if (experts_ > 0) {
      result.feed_forward = moe(block);
    } else {
      result.feed_forward = dense(block, "", reader_.count("feed_forward_length", kWidest));
    }
    return result;
  }

 private:
  Projection attention_input(const std::string& stem, size_t heads) {
    Projection projection = reader_.projection(stem, width_, heads * shape_.head_size);
    if (traits_.requires_qkv_bias) projection.bias = reader_.vector(stem + ".bias", projection.matrix.rows);
    return projection;
  }

  Attention attention(const std::string& block) {
    const bool gated = traits_.hybrid.has_value();
    Attention result{attention_input(block + "attn_q", (gated ? 2 : 1) * shape_.heads),
                     attention_input(block + "attn_k", shape_.kv_heads),
                     attention_input(block + "attn_v", shape_.kv_heads),
                     reader_.projection(block + "attn_output", shape_.heads * shape_.head_size, width_)};
    result.gated = gated;
    if (traits_.head_norms) {
      result.query_norm = norm(block + "attn_q_norm", shape_.head_size);
      result.key_norm = norm(block + "attn_k_norm", shape_.head_size);
    }
    return result;
  }

  Dense dense(const std::string& block, const std::string& suffix, size_t hidden) {
    return {reader_.projection(block + "ffn_gate" + suffix, width_, hidden),
            reader_.projection(block + "ffn_up" + suffix, width_, hidden),
            reader_.projection(block + "ffn_down" + suffix, hidden, width_)};
  }

  SharedExpert shared_expert(const std::string& block) {
    const size_t hidden = reader_.find_count("expert_shared_feed_forward_length", 1, kWidest)
                              .value_or(reader_.outer_size(block + "ffn_gate_shexp.weight"));
    return {reader_.projection(block + "ffn_gate_inp_shexp", width_, 1), dense(block, "_shexp", hidden)};
  }

  size_t expert_width(size_t used) const {
    if (const auto width = reader_.find_count("expert_feed_forward_length", 1, kWidest)) return *width;
    // Without that key, Mixtral's files give one expert's width here and Qwen's give that of all in use.
    const size_t width = reader_.count("feed_forward_length", kWidest);
    return traits_.experts == TransformerTraits::Experts::Always ? width / used : width;
  }

  Moe moe(const std::string& block) {
    Moe result{.router = reader_.projection(block + "ffn_gate_inp", width_, experts_),
               .experts_used = reader_.count("expert_used_count", experts_),
               .renormalise = reader_.metadata().boolean(reader_.key("expert_weights_norm")).value_or(true)};
    const size_t hidden = expert_width(result.experts_used);
    if (const std::string fused = block + "ffn_gate_up_exps.weight"; reader_.has(fused)) {
      result.gate = reader_.matrix(fused, width_, 2 * hidden, experts_);
      result.gate.rows = hidden;
      result.up = result.gate;
      result.up.first_row = hidden;
    } else {
      result.gate = reader_.matrix(block + "ffn_gate_exps.weight", width_, hidden, experts_);
      result.up = reader_.matrix(block + "ffn_up_exps.weight", width_, hidden, experts_);
    }
    result.down = reader_.matrix(block + "ffn_down_exps.weight", hidden, width_, experts_);
    if (traits_.hybrid) result.shared = shared_expert(block);
    return result;
  }

  Reader& reader_;
  TransformerTraits traits_;
  const ModelSpec& spec_;
  size_t width_;
  ops::AttentionShape shape_;
  float epsilon_ = 0;
  size_t experts_ = 0;
};

}  // namespace

ModelSpec read_transformer(Reader& reader, const TransformerTraits& traits, const RopeOptions& rope) {
  ModelSpec spec;
  const size_t embedded_tokens = reader.outer_size("token_embd.weight");
  const std::vector<std::string>* tokens = reader.metadata().strings("tokenizer.ggml.tokens");
  const size_t vocabulary = tokens != nullptr ? tokens->size() : embedded_tokens;
  spec.width = reader.count("embedding_length", kWidest);
  spec.trained_context = reader.count("context_length", INT32_MAX);
  spec.attention_shapes = {read_attention_shape(reader, spec.width)};
  if (traits.hybrid) spec.delta_net = read_delta_net_shape(reader);
  read_rope(reader, rope, traits.rope_pairing, spec);
  spec.embedding = reader.matrix("token_embd.weight", spec.width, vocabulary);

  LayerReader layers(reader, traits, spec);
  const size_t layer_count = count_layers(reader);
  for (size_t index = 0; index < layer_count; ++index) {
    const bool is_recurrent = traits.hybrid && (index + 1) % attention_interval(reader) != 0;
    spec.layers.push_back(layers.layer(fmt::format("blk.{}.", index), is_recurrent));
  }
  spec.output_norm = layers.norm("output_norm", spec.width);
  const bool tied = !reader.has("output.weight");
  spec.output = tied ? Projection{spec.embedding} : reader.projection("output", spec.width, vocabulary);
  return spec;
}

MtpHead read_mtp_block(Reader& reader, const TransformerTraits& traits, const ModelSpec& spec,
                       const std::string& block) {
  LayerReader layers(reader, traits, spec);
  const std::string head_norm = block + "nextn.shared_head_norm";
  return {spec.embedding,
          layers.norm(block + "nextn.enorm", spec.width),
          layers.norm(block + "nextn.hnorm", spec.width),
          reader.projection(block + "nextn.eh_proj", 2 * spec.width, spec.width),
          layers.layer(block, false),
          reader.has(head_norm + ".weight") ? layers.norm(head_norm, spec.width) : spec.output_norm,
          spec.output};
}

}  // namespace tandem::model

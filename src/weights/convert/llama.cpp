#include "weights/convert/architecture.h"
#include "weights/convert/decoder.h"
#include "weights/convert/rope.h"

namespace tandem::convert {
namespace {

Recipe read_family(const Config& config, const Defaults& defaults, int64_t window, ArchitectureKeys& keys) {
  const Decoder decoder = read_decoder(config, defaults, keys);
  const uint64_t feed_forward = read_feed_forward_width(config, keys);
  require_plain_attention(config, decoder, window);
  keys.set_count("vocab_size", decoder.vocabulary);
  keys.set_count("rope.dimension_count", decoder.head_size);
  const bool attention_bias = config["attention_bias"].boolean_or(false);
  const bool mlp_bias = config["mlp_bias"].boolean_or(false);

  return {decoder.vocabulary, read_rope(config, decoder.head_size, decoder.context, keys),
          [=](Checkpoint& checkpoint, ArchitectureKeys& /*keys*/) {
            WeightMapper mapper(checkpoint, decoder);
            for (uint64_t layer = 0; layer < decoder.layers; ++layer) {
              mapper.enter_layer(layer);
              mapper.add_layer_norms();
              mapper.add_attention({.qkv_bias = attention_bias, .output_bias = attention_bias, .interleave_qk = true});
              mapper.add_feed_forward(feed_forward, mlp_bias);
            }
            return mapper.finish();
          }};
}

}  // namespace

Recipe read_llama(const Config& config, ArchitectureKeys& keys) {
  const int64_t window = config["use_sliding_window"].boolean_or(true) ? read_window(config, 0) : 0;
  return read_family(config, {.context = 2048}, window, keys);
}

Recipe read_mistral(const Config& config, ArchitectureKeys& keys) {
  return read_family(config, {.context = 131072}, read_window(config, 4096), keys);
}

}  // namespace tandem::convert

#include "model/families/family.h"

namespace tandem::model {
namespace {

Layer qwen2_layer(const Block& block) {
  // Without these biases the model would run, and answer wrongly.
  if (!block.reader.has(block.tensor("attn_qkv.weight")) || !block.reader.has(block.tensor("attn_qkv.bias"))) {
    for (const char* bias : {"attn_q.bias", "attn_k.bias", "attn_v.bias"}) block.reader.require(block.tensor(bias));
  }
  return {.mixer = {block.norm("attn_norm"), block.attention()},
          .feed_forward = {block.norm("ffn_norm"), block.dense()}};
}

}  // namespace

const Family kQwen2{"qwen2", one_attention_type<ops::Rope::Pairing::Halves>, qwen2_layer};

}  // namespace tandem::model

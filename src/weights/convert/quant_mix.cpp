#include "weights/convert/quant_mix.h"

#include <algorithm>

namespace tandem::convert {

using quant::Type;

QuantMix::QuantMix(Type main, std::span<const Weight> weights) : main_(main) {
  if (main != Type::Q4_K) return;
  six_bit_tensors_.emplace_back(std::ranges::count(weights, "output.weight", &Weight::name) > 0 ? "output.weight"
                                                                                                : "token_embd.weight");
  using Roles = std::vector<std::string_view>;
  for (const Roles& roles : {Roles{".attn_v.weight", ".attn_qkv.weight"},
                             Roles{".ffn_down.weight", ".ffn_down_exps.weight"}, Roles{".ffn_down_shexp.weight"}}) {
    std::vector<std::string> layers;
    for (const Weight& weight : weights) {
      if (std::ranges::any_of(roles, [&](std::string_view role) { return weight.name.ends_with(role); }))
        layers.push_back(weight.name);
    }
    // As in llama.cpp, six bits go to the first and last eighth of the layers, and to every third between.
    const size_t eighth = layers.size() / 8;
    for (size_t i = 0; i < layers.size(); ++i) {
      if (i < eighth || i >= 7 * layers.size() / 8 || (i - eighth) % 3 == 2) six_bit_tensors_.push_back(layers[i]);
    }
  }
}

Type QuantMix::type_of(const Weight& weight) const {
  if (weight.full_precision || weight.dims.size() < 2) return Type::F32;
  const Type wanted = std::ranges::count(six_bit_tensors_, weight.name) > 0 ? Type::Q6_K : main_;
  const Type with_small_blocks = wanted == Type::Q4_K ? Type::Q5_0 : Type::Q8_0;
  for (const Type type : {wanted, with_small_blocks}) {
    if (weight.dims.front() % quant::info(type).block_weights == 0) return type;
  }
  return Type::F16;
}

}  // namespace tandem::convert

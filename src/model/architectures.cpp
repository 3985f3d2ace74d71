#include "model/architectures.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "model/transformer.h"

namespace tandem::model {
namespace {

using Experts = TransformerTraits::Experts;
using Pairing = ops::Rope::Pairing;

struct Architecture {
  std::string_view name;
  TransformerTraits traits;
};

constexpr std::array kArchitectures{
    Architecture{"llama", {.rope_pairing = Pairing::Adjacent, .experts = Experts::Optional}},
    Architecture{"qwen2", {.rope_pairing = Pairing::Halves, .requires_qkv_bias = true}},
    Architecture{"qwen3", {.rope_pairing = Pairing::Halves, .head_norms = true}},
    Architecture{"qwen3moe", {.rope_pairing = Pairing::Halves, .head_norms = true, .experts = Experts::Always}},
    Architecture{"qwen3next",
                 {.rope_pairing = Pairing::Halves,
                  .head_norms = true,
                  .experts = Experts::Always,
                  .hybrid = ValueHeads::Grouped}},
    Architecture{"qwen35", {.rope_pairing = Pairing::Halves, .head_norms = true, .hybrid = ValueHeads::Tiled}},
    Architecture{
        "qwen35moe",
        {.rope_pairing = Pairing::Halves, .head_norms = true, .experts = Experts::Always, .hybrid = ValueHeads::Tiled}},
};

}  // namespace

ModelSpec read_model(const formats::Gguf& gguf, const RopeOptions& rope) {
  const std::optional<std::string_view> name = gguf.metadata().string("general.architecture");
  if (!name) gguf.metadata().reject("general.architecture", "is missing");
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.name);
    if (architecture.name != *name) continue;
    Reader reader(gguf, *name);
    ModelSpec spec = read_transformer(reader, architecture.traits, rope);
    spec.architecture = *name;
    reader.warn_of_unused_tensors();
    return spec;
  }
  fail("{}: the architecture {} is not supported; use a model of one of these: {}", gguf.path().string(), quote(*name),
       known);
}

std::optional<MtpHead> read_mtp_head(const formats::Gguf& gguf, const ModelSpec& spec) {
  const std::string block = fmt::format("blk.{}.", spec.layers.size());
  if (gguf.find(block + "nextn.eh_proj.weight") == nullptr) return std::nullopt;
  if (gguf.metadata().string("general.architecture") != spec.architecture) return std::nullopt;
  Reader reader(gguf, spec.architecture);
  return read_mtp_block(reader, std::ranges::find(kArchitectures, spec.architecture, &Architecture::name)->traits, spec,
                        block);
}

}  // namespace tandem::model

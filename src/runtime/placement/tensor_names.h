#pragma once

#include <optional>
#include <string_view>

/// What GGUF's names say of a tensor's place in a model.
namespace tandem::placement {

inline constexpr std::string_view kEmbeddings = "token_embd.weight";
inline constexpr std::string_view kOutput = "output.weight";

/// A tensor's layer: 3 for "blk.3.attn_q.weight".
std::optional<size_t> layer_of(std::string_view tensor);

/// Whether a tensor is a stack of routed experts. Routers and shared experts are not.
bool is_routed_experts(std::string_view tensor);

}  // namespace tandem::placement

#include "runtime/placement/tensor_names.h"

#include "base/text.h"

namespace tandem::placement {

std::optional<size_t> layer_of(std::string_view tensor) {
  constexpr std::string_view kPrefix = "blk.";
  if (!tensor.starts_with(kPrefix)) return std::nullopt;
  tensor.remove_prefix(kPrefix.size());
  const std::optional<int64_t> number = parse_integer(tensor.substr(0, tensor.find('.')));
  return number >= 0 ? std::optional(static_cast<size_t>(*number)) : std::nullopt;
}

bool is_routed_experts(std::string_view tensor) { return tensor.find("_exps.") != std::string_view::npos; }

}  // namespace tandem::placement

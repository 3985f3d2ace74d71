#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace tandem::ops {

/// How cached keys or values are stored.
enum class KvType { F32, F16, BF16 };

inline constexpr std::array<std::string_view, 3> kKvTypeNames{"f32", "f16", "bf16"};

constexpr std::string_view name_of(KvType type) { return kKvTypeNames.at(static_cast<size_t>(type)); }

struct KvTypes {
  KvType keys = KvType::F16;
  KvType values = KvType::F16;
};

}  // namespace tandem::ops

#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace tandem::ops {

/// How cached keys or values are stored. A type shares its size and quality with llama.cpp's of that name, but not its
/// layout.
enum class KvType { F32, F16, BF16, Q8_0, Q5_1, Q5_0, Q4_1, Q4_0, IQ4_NL, Turbo4, Turbo3, Turbo2 };

inline constexpr std::array<std::string_view, 12> kKvTypeNames{"f32",  "f16",  "bf16",   "q8_0",   "q5_1",   "q5_0",
                                                               "q4_1", "q4_0", "iq4_nl", "turbo4", "turbo3", "turbo2"};

constexpr std::string_view name_of(KvType type) { return kKvTypeNames.at(static_cast<size_t>(type)); }
constexpr bool is_quantised(KvType type) { return type >= KvType::Q8_0; }
constexpr bool is_turbo(KvType type) { return type >= KvType::Turbo4; }

struct KvTypes {
  KvType keys = KvType::F16;
  KvType values = KvType::F16;
};

}  // namespace tandem::ops

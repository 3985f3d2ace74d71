#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/sizes.h"
#include "weights/formats/metadata.h"
#include "weights/quant/type.h"

/// The rules of GGUF that its reader and its writer share.
namespace tandem::formats {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kGgufVersion = 3;
inline constexpr size_t kMostDims = 4;
/// The limit on a header's size, several times the largest real one. It bounds the memory that a count in the file can
/// claim, and a count that exceeds it is reported as damage and not as a short download.
inline constexpr uint64_t kLargestHeader = 128 * kMiB;

inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr std::string_view kShardIndexKey = "split.no";
inline constexpr std::string_view kShardCountKey = "split.count";
inline constexpr std::string_view kTotalTensorsKey = "split.tensors.count";

/// Whether `key` describes the file and not the model, so that overriding it would make no sense.
constexpr bool is_layout_key(std::string_view key) {
  return key == kAlignmentKey || key == kShardIndexKey || key == kShardCountKey || key == kTotalTensorsKey;
}

/// Value lists its scalars in the order of their type ids, which skip the one that marks an array.
inline constexpr uint32_t kArrayTypeId = 9;
inline constexpr size_t kScalarTypes = std::variant_size_v<Value> / 2;

constexpr uint32_t scalar_type_id(size_t index) {
  return static_cast<uint32_t>(index < kArrayTypeId ? index : index + 1);
}

inline bool is_array(const Value& value) { return value.index() >= kScalarTypes; }

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// The alignment of tensor data, in bytes. Throws an Error unless it is a power of two.
uint64_t data_alignment(const Metadata& metadata);

/// The reason why this type and shape are invalid, worded to follow a tensor's name. Nothing if they are valid.
std::optional<std::string> shape_problem(quant::Type type, const std::vector<uint64_t>& dims);

}  // namespace tandem::formats

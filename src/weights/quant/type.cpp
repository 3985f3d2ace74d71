#include "weights/quant/type.h"

#include <array>

#include "base/error.h"
#include "weights/quant/blocks.h"

namespace tandem::quant {
namespace {

constexpr auto kTypes = std::to_array<TypeInfo>({
    {Type::F32, "F32", 1, sizeof(float)},
    {Type::F16, "F16", 1, sizeof(uint16_t)},
    {Type::Q4_0, "Q4_0", kSmallBlock, sizeof(BlockQ40)},
    {Type::Q4_1, "Q4_1", kSmallBlock, sizeof(BlockQ41)},
    {Type::Q5_0, "Q5_0", kSmallBlock, sizeof(BlockQ50)},
    {Type::Q5_1, "Q5_1", kSmallBlock, sizeof(BlockQ51)},
    {Type::Q8_0, "Q8_0", kSmallBlock, sizeof(BlockQ80)},
    {Type::Q2_K, "Q2_K", kSuperBlock, sizeof(BlockQ2K)},
    {Type::Q3_K, "Q3_K", kSuperBlock, sizeof(BlockQ3K)},
    {Type::Q4_K, "Q4_K", kSuperBlock, sizeof(BlockQ4K)},
    {Type::Q5_K, "Q5_K", kSuperBlock, sizeof(BlockQ5K)},
    {Type::Q6_K, "Q6_K", kSuperBlock, sizeof(BlockQ6K)},
    {Type::IQ2_XXS, "IQ2_XXS", kSuperBlock, sizeof(BlockIq2Xxs)},
    {Type::IQ2_XS, "IQ2_XS", kSuperBlock, sizeof(BlockIq2Xs)},
    {Type::IQ3_XXS, "IQ3_XXS", kSuperBlock, sizeof(BlockIq3Xxs)},
    {Type::IQ1_S, "IQ1_S", kSuperBlock, sizeof(BlockIq1S)},
    {Type::IQ4_NL, "IQ4_NL", kSmallBlock, sizeof(BlockIq4Nl)},
    {Type::IQ3_S, "IQ3_S", kSuperBlock, sizeof(BlockIq3S)},
    {Type::IQ2_S, "IQ2_S", kSuperBlock, sizeof(BlockIq2S)},
    {Type::IQ4_XS, "IQ4_XS", kSuperBlock, sizeof(BlockIq4Xs)},
    {Type::IQ1_M, "IQ1_M", kSuperBlock, sizeof(BlockIq1M)},
    {Type::BF16, "BF16", 1, sizeof(uint16_t)},
    {Type::MXFP4, "MXFP4", kSmallBlock, sizeof(BlockMxfp4)},
});

constexpr auto kTypesById = [] {
  std::array<const TypeInfo*, static_cast<size_t>(kTypes.back().type) + 1> table{};
  for (const TypeInfo& entry : kTypes) table[static_cast<size_t>(entry.type)] = &entry;
  return table;
}();

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

std::optional<Type> type_from_id(uint32_t id) {
  if (id >= kTypesById.size() || kTypesById[id] == nullptr) return std::nullopt;
  return kTypesById[id]->type;
}

const TypeInfo& info(Type type) {
  const auto id = static_cast<uint32_t>(type);
  TANDEM_CHECK(type_from_id(id).has_value());
  return *kTypesById[id];
}

uint64_t bytes_for(Type type, uint64_t weights) {
  const TypeInfo& layout = info(type);
  TANDEM_CHECK(weights % layout.block_weights == 0);
  return weights / layout.block_weights * layout.block_bytes;
}

}  // namespace tandem::quant

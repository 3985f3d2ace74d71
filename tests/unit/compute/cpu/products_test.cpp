#include "compute/cpu/products.h"

#include <bit>

#include <gtest/gtest.h>

#include "compute/cpu/tested_kernels.h"
#include "support/random_weights.h"
#include "weights/quant/panel.h"

namespace tandem::test {
namespace {

using cpu::kPanelRows;

struct Problem {
  quant::Type type;
  size_t rows;
  size_t columns;
  std::vector<std::byte> weights;
  std::vector<float> x;

  size_t tokens() const { return x.size() / columns; }
};

std::vector<float> multiply(const cpu::Kernels& kernels, const Problem& p, size_t first_token, size_t tokens) {
  std::vector<std::byte> panel(kPanelRows * quant::bytes_for(p.type, p.columns));
  quant::pack_panel(p.type, p.weights.data(), p.rows, p.columns, panel.data());
  const Region memory(ceil_div(p.columns, cpu::kSlabColumns) * tokens * sizeof(cpu::FloatSlab), "activations");
  const cpu::Activations encoded(memory.data(), cpu::encoding_for(p.type), p.columns, tokens);
  for (size_t t = 0; t < tokens; ++t) {
    kernels.encode(encoded.encoding, &p.x[(first_token + t) * p.columns], p.columns, encoded.chunk(t).data,
                   encoded.slab_stride);
  }
  std::vector<float> sums(tokens * kPanelRows, NAN);
  kernels.multiply(p.type,
                   {panel.data(), p.columns, encoded.data, encoded.slab_stride, tokens, sums.data(), {panel.data()}});
  return sums;
}

/// The activations as the type's kernel is to see them.
std::vector<double> rounded(const Problem& p) {
  std::vector<double> values(p.x.begin(), p.x.end());
  if (cpu::encoding_for(p.type) == cpu::Encoding::Float) return values;
  const size_t block = cpu::encoding_for(p.type) == cpu::Encoding::SlabScaled ? 256 : 32;
  for (size_t first = 0; first < values.size(); first += block) {
    float peak = 0;
    for (size_t i = first; i < first + block; ++i) peak = std::max(peak, std::abs(p.x[i]));
    for (size_t i = first; i < first + block && peak > 0; ++i)
      values[i] = std::nearbyint(p.x[i] * (127 / peak)) * (peak / 127.0);
  }
  return values;
}

/// Integer sums are exact, so only float rounding is allowed for, relative to the operands' sizes.
void expect_scalar_result(const cpu::Kernels& kernels, const Problem& p) {
  const std::vector<float> sums = multiply(kernels, p, 0, p.tokens());
  const std::vector<float> weights = decoded(p.type, p.weights);
  const std::vector<double> x = rounded(p);
  for (size_t i = 0; i < sums.size(); ++i) {
    double expected = 0;
    double largest_weight = 0;
    double x_total = 0;
    for (size_t column = 0; i % kPanelRows < p.rows && column < p.columns; ++column) {
      const double weight = weights[i % kPanelRows * p.columns + column];
      const double value = x[i / kPanelRows * p.columns + column];
      expected += weight * value;
      largest_weight = std::max(largest_weight, std::abs(weight));
      x_total += std::abs(value);
    }
    ASSERT_NEAR(sums[i], expected, 0x1p-24 * (static_cast<double>(p.columns) / 2 + 2) * largest_weight * x_total)
        << quant::info(p.type).name << ", " << p.columns << " columns, " << p.tokens() << " tokens, sum " << i;
  }
}

/// Adds the twin of AMX's kernels, which differ from the others only in their products.
std::vector<const cpu::Kernels*> product_kernels() {
  std::vector<const cpu::Kernels*> sets = tested_kernels();
#if defined(__x86_64__)
  static cpu::Kernels twin = cpu::wide::kAmxKernels;
  twin.name = "wide_amx";
  sets.push_back(&twin);
#endif
  return sets;
}

class Products : public testing::TestWithParam<const cpu::Kernels*> {
 protected:
  Problem random_problem(const quant::TypeInfo& type, size_t rows, size_t columns, size_t tokens) {
    columns = round_up(columns, type.block_weights);
    return {type.type, rows, columns, random_weights(random, type.type, rows * columns, 1),
            random_floats(random, tokens * columns)};
  }

  std::mt19937 random{5};
};

TEST_P(Products, MatchScalarSumsOnOddSizes) {
  for (const quant::TypeInfo& type : quant::all_types()) {
    for (const auto& [rows, columns, tokens] :
         {std::array<size_t, 3>{1, 1, 1}, {16, 257, 2}, {9, 95, 3}, {15, 601, 4}, {16, 256, 5}, {7, 351, 15}}) {
      expect_scalar_result(*GetParam(), random_problem(type, rows, columns, tokens));
    }
  }
}

// Rows of one repeated byte hold the largest and smallest codes and scales, and meet activations that are all 127.
TEST_P(Products, DoNotOverflowOnExtremeCodes) {
  for (const quant::TypeInfo& type : quant::all_types()) {
    if (type.block_weights == 1) continue;
    for (const size_t tokens : {3U, 6U, 16U}) {
      Problem p = random_problem(type, kPanelRows, 512, tokens);
      constexpr std::array<uint8_t, 8> kFills{0xFF, 0x00, 0x80, 0x7F, 0x77, 0x88, 0xF0, 0xAA};
      const size_t row_bytes = p.weights.size() / kPanelRows;
      for (size_t i = 0; i < p.weights.size(); ++i) {
        // The last rows keep random scales at their ends, and have extreme codes between.
        const size_t in_block = i % type.block_bytes;
        const bool is_kept = i / row_bytes >= 8 && (in_block < 4 || in_block + 18 >= type.block_bytes);
        if (!is_kept) p.weights[i] = std::byte{kFills[i / row_bytes % 8]};
      }
      for (size_t i = 0; i < p.weights.size(); i += type.block_bytes) set_block_scale(p.type, &p.weights[i], 0.5F);
      for (size_t i = 0; i < p.x.size(); ++i)
        p.x[i] = std::array{1.0F, -1.0F, i / 2 % 2 == 0 ? 1.0F : -1.0F}[i / 512 % 3];
      expect_scalar_result(*GetParam(), p);
    }
  }
}

TEST_P(Products, TakeHugeTinyAndZeroActivations) {
  for (const quant::TypeInfo& type : quant::all_types()) {
    Problem p = random_problem(type, 5, 256, 4);
    for (size_t i = 0; i < p.x.size(); ++i)
      p.x[i] *= std::array{1e25F, 1e-25F, 0.0F, i % 256 == 7 ? 1e4F : 1.0F}[i / 256];
    expect_scalar_result(*GetParam(), p);
  }
}

TEST_P(Products, LetNanThrough) {
  for (const quant::TypeInfo& type : quant::all_types()) {
    Problem p = random_problem(type, 1, 256, 1);
    p.x[100] = NAN;
    EXPECT_TRUE(std::isnan(multiply(*GetParam(), p, 0, 1)[0])) << type.name;
  }
}

TEST_P(Products, GiveATokenTheSameBitsInAnyTile) {
  for (const quant::TypeInfo& type : quant::all_types()) {
    const Problem p = random_problem(type, kPanelRows, 555, 13);
    const std::vector<float> together = multiply(*GetParam(), p, 0, 13);
    for (size_t tokens = 1; tokens < 13; ++tokens) {
      const std::vector<float> apart = multiply(*GetParam(), p, 13 - tokens, tokens);
      ASSERT_TRUE(std::equal(apart.rbegin(), apart.rend(), together.rbegin())) << type.name << ", " << tokens;
    }
  }
}

#if defined(__x86_64__)
// Disk caches depend on these bits. No sum crosses lanes, so all sets that fuse multiply-adds give the same. If this
// fails, raise kArithmeticVersion, and then pin the new sums.
TEST_P(Products, KeepTheirBitsForEveryType) {
  uint64_t sum = 0;
  for (const quant::TypeInfo& type : quant::all_types()) {
    for (const float value : multiply(*GetParam(), random_problem(type, kPanelRows, 1024, 2), 0, 2))
      sum = sum * 1'000'003 + std::bit_cast<uint32_t>(value);
  }
  EXPECT_EQ(sum, GetParam() == cpu::runnable_kernels().back() ? 474318415023876341U : 11652628489800707459U);
}

/// Each panel's sums from products of as many panels as the kernels take.
std::vector<float> multiply_panels(const cpu::Kernels& kernels, const Problem& p) {
  const size_t row_bytes = quant::bytes_for(p.type, p.columns), count = p.rows / kPanelRows;
  std::vector<std::byte> panels(p.weights.size());
  for (size_t row = 0; row < p.rows; row += kPanelRows)
    quant::pack_panel(p.type, &p.weights[row * row_bytes], kPanelRows, p.columns, &panels[row * row_bytes]);
  const Region memory(ceil_div(p.columns, cpu::kSlabColumns) * p.tokens() * sizeof(cpu::FloatSlab), "activations");
  const cpu::Activations x(memory.data(), cpu::encoding_for(p.type), p.columns, p.tokens());
  for (size_t t = 0; t < p.tokens(); ++t)
    kernels.encode(x.encoding, &p.x[t * p.columns], p.columns, x.chunk(t).data, x.slab_stride);
  std::vector<float> sums(p.rows * p.tokens(), NAN);
  for (size_t first = 0; first < count; first += kernels.tile_panels) {
    kernels.multiply(p.type, {&panels[first * kPanelRows * row_bytes],
                              p.columns,
                              x.data,
                              x.slab_stride,
                              p.tokens(),
                              &sums[first * kPanelRows * p.tokens()],
                              {panels.data()},
                              std::min(kernels.tile_panels, count - first)});
  }
  return sums;
}

// 17 and 35 tokens end in a part of one of AMX's blocks, and 352 columns in an odd number of groups.
TEST(WideTiles, GiveTheBitsOfOnePanelAndOneToken) {
  std::vector<const cpu::Kernels*> sets = product_kernels();
  std::erase_if(sets, [](const cpu::Kernels* set) { return set->tile_panels == 1; });
  std::mt19937 random(3);
  for (const quant::TypeInfo& type : quant::all_types()) {
    const size_t columns = round_up(352, type.block_weights), rows = 3 * kPanelRows;
    const Problem all{type.type, rows, columns, random_weights(random, type.type, rows * columns, 1),
                      random_floats(random, 35 * columns)};
    std::vector<std::vector<float>> alone;
    for (size_t t = 0; t < all.tokens(); ++t) {
      Problem one = all;
      one.x.assign(&all.x[t * columns], &all.x[t * columns] + columns);
      alone.push_back(multiply_panels(cpu::wide::kKernels, one));
    }
    for (const size_t tokens : {5U, 9U, 17U, 35U}) {
      Problem some = all;
      some.x.resize(tokens * columns);
      std::vector<float> expected(rows * tokens);
      for (size_t i = 0; i < expected.size(); ++i)
        expected[i] = alone[i / kPanelRows % tokens][i / kPanelRows / tokens * kPanelRows + i % kPanelRows];
      for (const cpu::Kernels* set : sets)
        ASSERT_EQ(multiply_panels(*set, some), expected) << set->name << ", " << type.name << ", " << tokens;
    }
  }
}
#endif

INSTANTIATE_TEST_SUITE_P(Kernels, Products, testing::ValuesIn(product_kernels()),
                         [](const auto& test) { return test.param->name; });

}  // namespace
}  // namespace tandem::test

// Compiled as the product is, to check that cmake/Toolchain.cmake avoids the known faults of this compiler.

#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

namespace tandem::test {
namespace {

constexpr size_t kRows = 8, kColumns = 32;

struct Table {
  uint8_t rows[kRows][kColumns];
  uint32_t firsts[kRows], seconds[kRows];
};

/// g++ 12 addresses the store to `rows` from a null base, since its stride is a multiple of the others'.
[[gnu::noinline]] void fill(const uint32_t* values, size_t rows, Table& table) {
  for (size_t row = 0; row < rows; ++row, values += kColumns) {
    table.rows[row][0] = static_cast<uint8_t>(values[0]);
    table.firsts[row] = values[1];
    table.seconds[row] = values[2];
  }
}

TEST(Toolchain, KeepsTheCallOfALoopThatStoresAtSeveralStrides) {
  const std::vector<uint32_t> values(kRows * kColumns, 7);
  const volatile size_t rows = kRows;  // A known count would unroll the loop.
  Table table{};
  fill(values.data(), rows, table);
  const uint32_t sum = table.rows[1][0] + table.firsts[2] + table.seconds[3];
  EXPECT_EQ(sum, 21U);
}

}  // namespace
}  // namespace tandem::test

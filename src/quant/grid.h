#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tandem::quant {

/// Builds a grid from its compact form, in which each entry is a number whose digits, in base `kLevels` and lowest
/// first, choose one of `levels` for each byte.
template <class Entry, size_t kLevels, size_t kEntries>
constexpr std::array<Entry, kEntries> expand_grid(const uint8_t (&levels)[kLevels],
                                                  const uint16_t (&points)[kEntries]) {
  std::array<Entry, kEntries> grid{};
  for (size_t i = 0; i < kEntries; ++i) {
    Entry entry = 0;
    for (size_t byte = 0, digits = points[i]; byte < sizeof(Entry); ++byte, digits /= kLevels) {
      entry |= Entry{levels[digits % kLevels]} << (8 * byte);
    }
    grid[i] = entry;
  }
  return grid;
}

}  // namespace tandem::quant

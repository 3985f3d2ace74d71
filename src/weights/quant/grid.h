#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "weights/quant/codebooks.h"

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

template <class Entry, size_t kLevels, size_t kEntries>
constexpr NibbleGrid<kEntries> to_nibbles(const uint8_t (&levels)[kLevels], const std::array<Entry, kEntries>& grid) {
  uint8_t index_of[256] = {};
  for (size_t level = 0; level < kLevels; ++level) index_of[levels[level]] = static_cast<uint8_t>(level);
  NibbleGrid<kEntries> nibbles{};
  for (size_t i = 0; i < kEntries; ++i) {
    uint32_t entry = 0;
    for (size_t byte = 0, rest = grid[i]; byte < sizeof(Entry); ++byte, rest >>= 8) {
      entry |= uint32_t{index_of[rest & 0xFF]} << (byte % 4 * 8 + byte / 4 * 4);
    }
    nibbles.entries[i] = entry;
    nibbles.folded[i] = static_cast<uint16_t>(entry | entry >> 16 << (sizeof(Entry) == 8 ? 2 : 4));
  }
  return nibbles;
}

}  // namespace tandem::quant

// The Device's measurements of its own peak rates.

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/stopwatch.h"
#include "compute/cpu/device.h"
#include "compute/cpu/isa.h"
#include "compute/cpu/products.h"
#include "weights/quant/random.h"

namespace tandem::cpu {
namespace {

/// The highest rate of a few runs of `work`, which returns how much it did. Other programs can only slow a run down.
template <class Work>
double best_rate(int attempts, const Work& work) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const Stopwatch watch;
    const auto amount = static_cast<double>(work());
    best = std::max(best, amount / watch.seconds());
  }
  return best;
}

}  // namespace

double Device::measure_bandwidth(uint64_t bytes) {
  const size_t pieces = ceil_div(bytes, kMiB);
  const Region memory(pieces * kMiB, "measuring memory bandwidth");
  threads_->for_each(pieces, [&](size_t piece, size_t) { std::memset(memory.data() + piece * kMiB, 1, kMiB); });
  return best_rate(8, [&] {
    threads_->for_each(pieces, [&](size_t piece, size_t) {
      kernels_.read_memory(memory.data() + piece * kMiB, kMiB, gains_from_streams());
    });
    return memory.size();
  });
}

double Device::measure_arithmetic() {
  return best_rate(8, [&] {
    std::atomic<uint64_t> macs = 0;
    threads_->for_each(32 * threads_->size(), [&](size_t, size_t) { macs += kernels_.multiply_in_registers(20'000); });
    return macs.load();
  });
}

ops::ProductRates Device::measure_products(quant::Type type) {
  constexpr size_t kColumns = 2048;
  constexpr size_t kPanels = 8;  // Enough that no branch is learnt, and few enough to stay in the cache.
  constexpr size_t kLongestChunk = ops::ProductRates::kTokens.back();
  std::mt19937 random;
  const std::vector<std::byte> rows = quant::random_weights(random, type, kPanels * kPanelRows * kColumns, 1);
  const std::vector<float> values = quant::random_floats(random, kColumns);
  const size_t panel_bytes = rows.size() / kPanels;
  const size_t sums_each = kMostPanels * kLongestChunk * kPanelRows;
  const Region weights(rows.size(), "measuring products");
  const Region inputs(kLongestChunk * kColumns * sizeof(float), "measuring products");
  const Region sums(threads_->size() * sums_each * sizeof(float), "measuring products");
  for (size_t i = 0; i < kPanels; ++i)
    quant::pack_panel(type, &rows[i * panel_bytes], kPanelRows, kColumns, weights.data() + i * panel_bytes);

  ops::ProductRates rates;
  for (size_t i = 0; i < rates.macs_per_second.size(); ++i) {
    const size_t tokens = ops::ProductRates::kTokens[i];
    const Activations encoded(inputs.data(), encoding_for(type), kColumns, tokens);
    for (size_t t = 0; t < tokens; ++t)
      kernels_.encode(encoded.encoding, values.data(), kColumns, encoded.chunk(t).data, encoded.slab_stride);
    const size_t at_once = tokens > kFewTokens ? kernels_.tile_panels : 1;
    const size_t tasks = threads_->size() * (8 + 256 / tokens);
    rates.macs_per_second[i] = best_rate(5, [&] {
      threads_->for_each(tasks, [&](size_t task, size_t thread) {
        const std::byte* panel = weights.data() + task * at_once % kPanels * panel_bytes;
        kernels_.multiply(type, {.panel = panel,
                                 .columns = kColumns,
                                 .activations = encoded.data,
                                 .slab_stride = encoded.slab_stride,
                                 .tokens = tokens,
                                 .sums = sums.as<float>() + thread * sums_each,
                                 .upcoming = {panel},
                                 .panels = at_once});
      });
      return tasks * at_once * kPanelRows * kColumns * tokens;
    });
  }
  return rates;
}

}  // namespace tandem::cpu

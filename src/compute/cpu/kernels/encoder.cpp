// What encoders have and decoders lack.

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/float_tile.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

/// gelu(x) = max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2, with formula 7.1.26 of Abramowitz and Stegun for erfc, which is
/// within 1.5e-7. The vectors go in step, since each is one long chain.
template <size_t N>
TANDEM_INLINE void exact_gelu(float* values) {
  constexpr float kHalvedSeries[] = {-0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F};
  Floats tails[N], bells[N];
#pragma GCC unroll 4
  for (size_t i = 0; i < N; ++i) {
    const auto size = Floats(load<Bits>(values + i * kLanes) & 0x7FFFFFFF);
    const Floats t = 1.0F / multiply_add(size, splat(0.3275911F * 0.70710678F), splat(1));
    Floats series = splat(0.5307027145F);
#pragma GCC unroll 4
    for (const float coefficient : kHalvedSeries) series = multiply_add(series, t, splat(coefficient));
    tails[i] = series * t * -size;
    bells[i] = size * size * -0.5F;
  }
  exponentials(bells);
#pragma GCC unroll 4
  for (size_t i = 0; i < N; ++i)
    store(values + i * kLanes,
          multiply_add(tails[i], bells[i], larger_of(Floats{}, load<Floats>(values + i * kLanes))));
}

constexpr size_t strips_in(size_t count) { return (count + kPanelRows - 1) / kPanelRows; }

/// Scores whole strips, from the one that holds the key `first`. A lane's sum does not depend on its place.
void score_strips(const SpanAttention& work, size_t first, size_t end) {
  const size_t strips = strips_in(end) - first / kPanelRows;
  const size_t strip_size = work.head_size * kPanelRows;
  for (size_t strip = 0; strip < strips; strip += kTilePanels) {
    const float* keys = work.keys + (first / kPanelRows + strip) * strip_size;
    const bool is_last = strip + kTilePanels >= strips;
    multiply_strips<F32Element>({.strip = reinterpret_cast<const std::byte*>(keys),
                                 .length = work.head_size,
                                 .x = work.queries,
                                 .x_stride = work.query_stride,
                                 .sums = work.scores + strip * kPanelRows,
                                 .sums_stride = SpanAttention::kScoreStride,
                                 .prefetch = reinterpret_cast<const std::byte*>(
                                     is_last ? work.values + first * kPanelRows : keys + kTilePanels * strip_size),
                                 .strips = smaller(kTilePanels, strips - strip),
                                 .strip_gap = strip_size * sizeof(float),
                                 .sums_gap = kPanelRows,
                                 .starts_sums = true},
                                work.query_count);
  }
}

void add_weighted_values(const SpanAttention& work, const float* weights, size_t first, size_t end) {
  const size_t strips = strips_in(work.head_size);
  for (size_t strip = 0; strip < strips; strip += kTilePanels) {
    const float* values = work.values + strip * work.value_strip + first * kPanelRows;
    const bool is_last = strip + kTilePanels >= strips;
    multiply_strips<F32Element>({.strip = reinterpret_cast<const std::byte*>(values),
                                 .length = end - first,
                                 .x = weights,
                                 .x_stride = SpanAttention::kScoreStride,
                                 .sums = work.sums + strip * kPanelRows,
                                 .sums_stride = strips * kPanelRows,
                                 .prefetch = reinterpret_cast<const std::byte*>(
                                     is_last ? work.keys + end / kPanelRows * kPanelRows * work.head_size
                                             : values + kTilePanels * work.value_strip),
                                 .strips = smaller(kTilePanels, strips - strip),
                                 .strip_gap = work.value_strip * sizeof(float),
                                 .sums_gap = kPanelRows},
                                work.query_count);
  }
}

}  // namespace

void layer_norm(const float* in, const float* weights, const float* bias, float epsilon, size_t count, float* out) {
  Floats sums{}, squares{};
  for (size_t i = 0; i < count; i += kLanes) sums += load_up_to(in + i, count - i, 0);
  const float mean = sum_of_lanes(sums) / static_cast<float>(count);
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats centred = load_up_to(in + i, count - i, mean) - mean;
    squares = multiply_add(centred, centred, squares);
  }
  const float scale = 1 / __builtin_sqrtf(sum_of_lanes(squares) / static_cast<float>(count) + epsilon);
  for (size_t i = 0; i < count; i += kLanes) {
    const size_t left = count - i;
    store_up_to(out + i, left,
                multiply_add((load_up_to(in + i, left, 0) - mean) * scale, load_up_to(weights + i, left, 0),
                             bias != nullptr ? load_up_to(bias + i, left, 0) : Floats{}));
  }
}

void gelu(float* values, size_t count, bool is_exact) {
  size_t i = 0;
  if (is_exact) {
    for (; i + kRun * kLanes <= count; i += kRun * kLanes) exact_gelu<kRun>(values + i);
    for (; i < count; i += kLanes) exact_gelu<1>(values + i);
  } else {
    for (; i < count; i += kLanes) store(values + i, tanh_gelu(load<Floats>(values + i)));
  }
}

/// Flash attention. Chunks are counted from the span's first key, so the bits do not depend on its place in the batch.
void attend_span(const SpanAttention& work) {
  const size_t padded_size = strips_in(work.head_size) * kPanelRows;
  float peaks[SpanAttention::kMostQueries], totals[SpanAttention::kMostQueries] = {};
  __builtin_memset(work.sums, 0, work.query_count * padded_size * sizeof(float));
  for (size_t first = work.first_key; first < work.end_key; first += kChunkKeys) {
    const size_t keys = smaller(kChunkKeys, work.end_key - first);
    score_strips(work, first, first + keys);
    float* scores = work.scores + first % kPanelRows;
    // Whole vectors are much faster than a ragged end.
    for (size_t query = 0; query < work.query_count; ++query)
      store(scores + query * SpanAttention::kScoreStride + keys, splat(-kInfinity));
    const size_t padded_keys = (keys + kLanes - 1) / kLanes * kLanes;
    for (size_t query = 0; query < work.query_count; ++query) {
      const float before = first == work.first_key ? -kInfinity : peaks[query];
      peaks[query] = peak_of(scores + query * SpanAttention::kScoreStride, padded_keys, before);
      if (first == work.first_key || peaks[query] == before) continue;
      const float kept = exponential(splat(before - peaks[query]))[0];
      scale_values(work.sums + query * padded_size, kept, padded_size);
      totals[query] *= kept;
    }
    for (size_t query = 0; query < work.query_count; ++query)
      totals[query] += exponentiate_from(peaks[query], scores + query * SpanAttention::kScoreStride, padded_keys);
    add_weighted_values(work, scores, first, first + keys);
  }
  for (size_t query = 0; query < work.query_count; ++query) {
    const float share = 1 / totals[query];
    for (size_t i = 0; i < work.head_size; i += kLanes) {
      store_up_to(work.out + query * work.out_stride + i, work.head_size - i,
                  load<Floats>(work.sums + query * padded_size + i) * share);
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

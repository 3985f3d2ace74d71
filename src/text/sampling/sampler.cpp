#include "text/sampling/sampler.h"

#include <random>
#include <utility>

#include "base/error.h"

namespace tandem::sampling {
namespace {

/// 31 bits, so that a client in any language can read the seed and send it back.
uint64_t random_seed() { return std::random_device()() >> 1U; }

/// SplitMix64's output function.
uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31U);
}

/// Number `position` of the seed's stream, uniform in [0, 1).
double uniform(uint64_t seed, uint64_t position) {
  return static_cast<double>(scramble(scramble(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11U) * 0x1p-53;
}

}  // namespace

Sampler::Sampler(Settings settings, size_t vocabulary_size)
    : seed_(settings.seed ? *settings.seed : random_seed()), penalties_(std::move(settings), vocabulary_size) {
  validate(penalties_.settings(), vocabulary_size);
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history, uint32_t attempt) {
  const Settings& settings = penalties_.settings();
  const bool greedy = settings.temperature <= 0;
  size_t count = settings.top_k > 0 ? static_cast<size_t>(settings.top_k) : logits.size();
  // Of the filters, only the typical one can remove the likeliest token.
  if (greedy && settings.typical_p >= 1) count = 1;

  require_usable(logits);
  candidates_.assign(penalties_.apply(logits, history), count);
  if (candidates_.items().empty()) fail("every token is banned, so none can be chosen; ban fewer in logit_bias");
  candidates_.keep_typical(settings.typical_p);
  if (greedy) return candidates_.best();
  candidates_.keep_likely(settings.top_p, settings.min_p);
  return candidates_.draw(settings.temperature, uniform(seed_, history.size() + (uint64_t{attempt} << 40U)));
}

}  // namespace tandem::sampling

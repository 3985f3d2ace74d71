#include "app/cli/scores.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace tandem::cli {

void Mean::add(double value) {
  count_ += 1;
  sum_ += value;
  squares_ += value * value;
}

double Mean::standard_error() const {
  return count_ > 1 ? std::sqrt(std::max(0.0, squares_ / count_ - value() * value()) / (count_ - 1)) : 0;
}

void Divergence::add(std::span<const float> base_logprobs, std::span<const float> logits, double log_sum, Token next) {
  constexpr float kLeastKept = -16;  // A saved log-probability below this may have been clamped.
  double divergence = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double base = base_logprobs[i];
    if (base > kLeastKept) divergence += std::exp(base) * (base - logits[i] + log_sum);
  }
  divergence_.add(divergence);
  divergences_.push_back(divergence);

  const double base = base_logprobs[static_cast<size_t>(next)];
  const double own = logits[static_cast<size_t>(next)] - log_sum;
  base_loss_.add(-base);
  extra_loss_.add(base - own);
  change_.add(100 * (std::exp(own) - std::exp(base)));
  squared_change_.add(std::pow(100 * (std::exp(own) - std::exp(base)), 2));
  const auto top_of = [](std::span<const float> values) { return std::ranges::max_element(values) - values.begin(); };
  same_top_.add(top_of(base_logprobs) == top_of(logits) ? 100 : 0);
}

std::string Divergence::report() const {
  const double base = std::exp(base_loss_.value());
  const double ratio = std::exp(extra_loss_.value());
  std::string text =
      fmt::format("Mean PPL(Q): {:.6f}\nMean PPL(base): {:.6f}\nMean PPL(Q)/PPL(base): {:.6f} ± {:.6f}\n", base * ratio,
                  base, ratio, ratio * extra_loss_.standard_error());
  text += fmt::format("Mean    KLD: {:.6f} ± {:.6f}\n", divergence_.value(), divergence_.standard_error());
  std::vector<double> sorted = divergences_;
  std::ranges::sort(sorted);
  for (const auto& [label, share] :
       {std::pair("Maximum", 1.0), {"99.9%", 0.999}, {"99.0%", 0.99}, {"90.0%", 0.9}, {"Median", 0.5}}) {
    const auto index = static_cast<size_t>(std::lround(share * static_cast<double>(sorted.size() - 1)));
    text += fmt::format("{:7} KLD: {:.6f}\n", label, sorted[index]);
  }
  return text + fmt::format("Mean    Δp: {:.3f} ± {:.3f} %\nRMS Δp    : {:.3f} %\nSame top p: {:.3f} ± {:.3f} %\n",
                            change_.value(), change_.standard_error(), std::sqrt(squared_change_.value()),
                            same_top_.value(), same_top_.standard_error());
}

}  // namespace tandem::cli

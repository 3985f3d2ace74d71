#include <algorithm>
#include <limits>
#include <utility>

#include "app/config/config.h"
#include "app/config/option_groups.h"
#include "base/error.h"
#include "base/text.h"

namespace tandem::config {
namespace {

using sampling::Settings;

constexpr double kLargest = 1e6;

template <class Field, class Value>
void set(Config& config, Field Settings::* field, Value value) {
  config.generation.sampling.emplace_back([=](Settings& settings) { settings.*field = static_cast<Field>(value); });
}

void set_seed(Config& config, const Argument& a) {
  const int64_t seed = a.integer(-1, INT64_MAX);
  // llama.cpp prints its "random" as 4294967295, and people copy that.
  set(config, &Settings::seed, seed == -1 || seed == UINT32_MAX ? std::nullopt : std::optional<uint64_t>(seed));
}

void add_logit_bias(Config& config, const Argument& a) {
  const size_t sign = a.text.find_first_of("+-");
  const auto token = parse_integer(a.text.substr(0, sign));
  const auto bias = parse_real(sign == std::string::npos ? "" : a.text.substr(sign));
  if (!token || *token > INT32_MAX || !bias || !(*bias <= std::numeric_limits<float>::max())) {
    a.reject("a token id and a signed bias, such as 15043+1.5 or 15043-inf");
  }
  const bool bans = *bias < std::numeric_limits<float>::lowest();
  const sampling::LogitBias entry{static_cast<Token>(*token),
                                  bans ? -std::numeric_limits<float>::infinity() : static_cast<float>(*bias)};
  config.generation.sampling.emplace_back([=](Settings& settings) { settings.logit_bias.push_back(entry); });
}

void add_dry_breaker(Config& config, const Argument& a) {
  session::GenerationOptions& generation = config.generation;
  if (!std::exchange(generation.dry_breakers_given, true) || a.text == "none") generation.dry_breakers.clear();
  if (a.text != "none") generation.dry_breakers.push_back(unescape(a.text));
}

struct SamplerName {
  char letter;
  std::string_view words;
  void (*turn_off)(Settings&);  ///< Null for those that are always off.
};

/// In the order in which they run.
constexpr SamplerName kSamplerNames[] = {
    {'e', "penalties", [](Settings& s) { s.repeat_last_n = 0; }},
    {'d', "dry", [](Settings& s) { s.dry_multiplier = 0; }},
    {'s', "top_n_sigma top-n-sigma", nullptr},
    {'k', "top_k top-k", [](Settings& s) { s.top_k = 0; }},
    {'y', "typ_p typ-p typ typical typical_p typical-p", [](Settings& s) { s.typical_p = 1; }},
    {'p', "top_p top-p nucleus", [](Settings& s) { s.top_p = 1; }},
    {'m', "min_p min-p", [](Settings& s) { s.min_p = 0; }},
    {'x', "xtc", nullptr},
    {'t', "temperature temp", [](Settings& s) { s.temperature = s.temperature <= 0 ? 0 : 1; }},
};

void set_sampler_letters(Config& config, const Argument& a) {
  config.generation.omissions.clear();
  size_t known = 0;
  size_t last = 0;
  for (const SamplerName& sampler : kSamplerNames) {
    const size_t place = a.text.find(sampler.letter);
    known += place == std::string::npos ? 0 : 1;
    if (sampler.turn_off == nullptr) continue;
    if (place == std::string::npos) {
      config.generation.omissions.push_back(sampler.turn_off);
    } else if (place < std::exchange(last, place)) {
      fail<UsageError>("{} is refused: the order is always penalties, dry, top_k, typ_p, top_p, min_p, temperature",
                       a.flag);
    }
  }
  if (known != a.text.size()) a.reject("each of the samplers edskypmxt at most once");
}

void set_samplers(Config& config, const Argument& a) {
  std::string letters;
  for (const std::string_view word : split(a.text, ';')) {
    const auto* sampler = std::ranges::find_if(
        kSamplerNames, [&](const SamplerName& name) { return std::ranges::count(split(name.words, ' '), word) > 0; });
    if (sampler == std::end(kSamplerNames)) a.reject("names such as penalties;top_k;top_p;min_p;temperature");
    letters += sampler->letter;
  }
  set_sampler_letters(config, {a.flag, letters});
}

constexpr Option kOptions[] = {
    {"-n --predict --n-predict", "N", kGenerating,
     "the most tokens to generate (default: -1, until the context is full)",
     [](Config& c, const Argument& a) {
       const int64_t tokens = a.integer(-2);
       c.generation.max_tokens = tokens < 0 ? SIZE_MAX : static_cast<size_t>(tokens);
     }},
    {"--temp --temperature", "T", kGenerating, "0 is greedy (default: the file's, or 0.8)",
     [](Config& c, const Argument& a) { set(c, &Settings::temperature, a.real(-kLargest, kLargest)); }},
    {"--top-k", "N", kGenerating, "0 is off (default: the file's, or 40)",
     [](Config& c, const Argument& a) { set(c, &Settings::top_k, a.integer(-1)); }},
    {"--top-p", "P", kGenerating, "1 is off (default: the file's, or 0.95)",
     [](Config& c, const Argument& a) { set(c, &Settings::top_p, a.real(0, 1)); }},
    {"--min-p", "P", kGenerating, "0 is off (default: the file's, or 0.05)",
     [](Config& c, const Argument& a) { set(c, &Settings::min_p, a.real(0, 1)); }},
    {"--typical --typical-p", "P", kGenerating, "locally typical sampling (default: 1, off)",
     [](Config& c, const Argument& a) { set(c, &Settings::typical_p, a.real(0, 1)); }},
    {"--repeat-penalty --repetition-penalty", "F", kGenerating, "1 is off (default: the file's, or 1)",
     [](Config& c, const Argument& a) { set(c, &Settings::repeat_penalty, a.real(1e-6, kLargest)); }},
    {"--repeat-last-n", "N", kGenerating, "the penalties' window; 0 is off, -1 everything (default: the file's, or 64)",
     [](Config& c, const Argument& a) { set(c, &Settings::repeat_last_n, a.integer(-1)); }},
    {"--presence-penalty", "F", kGenerating, "taken off the logit of each token in the window (default: 0)",
     [](Config& c, const Argument& a) { set(c, &Settings::presence_penalty, a.real(-kLargest, kLargest)); }},
    {"--frequency-penalty", "F", kGenerating,
     "taken off a logit for each time that its token is in the window (default: 0)",
     [](Config& c, const Argument& a) { set(c, &Settings::frequency_penalty, a.real(-kLargest, kLargest)); }},
    {"--dry-multiplier", "F", kGenerating, "the penalty on repeating a phrase (default: 0, off)",
     [](Config& c, const Argument& a) { set(c, &Settings::dry_multiplier, a.real(0, kLargest)); }},
    {"--dry-base", "F", kGenerating, "the DRY penalty's growth with each further token (default: 1.75)",
     [](Config& c, const Argument& a) { set(c, &Settings::dry_base, a.real(1, kLargest)); }},
    {"--dry-allowed-length", "N", kGenerating, "the longest phrase that may repeat freely (default: 2)",
     [](Config& c, const Argument& a) { set(c, &Settings::dry_allowed_length, a.integer(0)); }},
    {"--dry-penalty-last-n", "N", kGenerating, "the DRY penalty's window (default: -1, everything)",
     [](Config& c, const Argument& a) { set(c, &Settings::dry_penalty_last_n, a.integer(-1)); }},
    {"--dry-sequence-breaker", "TEXT", kGenerating, "ends a phrase for DRY, or none (default: \\n : \" *)",
     add_dry_breaker, kRepeats},
    {"-l --logit-bias", "ID+BIAS", kGenerating, "add to a token's logit; ID-inf bans it", add_logit_bias, kRepeats},
    {"--ignore-eos", kSwitch, kGenerating, "ban the tokens that end a generation",
     [](Config& c, const Argument&) { c.generation.ignore_end = true; }},
    {"--samplers", "A;B", kGenerating, "turn off the samplers not named; another order is refused", set_samplers},
    {"--sampler-seq --sampling-seq", "LETTERS", kGenerating, "--samplers as letters, from edskypmxt",
     set_sampler_letters},
    {"-s --seed", "N", kGenerating, "default: -1, random", set_seed},
};

}  // namespace

std::span<const Option> sampling_options() { return kOptions; }

}  // namespace tandem::config

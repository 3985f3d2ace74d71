#pragma once

#include <span>
#include <string_view>

/// How LocalAI's keys differ from the flags. The rest are flags' names already.
namespace tandem::config {

struct LocalAiKey {
  /// Where LocalAI expects the key: at the top level, under `parameters`, or as an entry of `options`.
  enum class Home { Top, Parameters, Options };

  std::string_view name;
  Home home;
  std::string_view setting = {};  ///< The flag that it stands for, if that is spelt otherwise.
  bool zero_is_unset = false;     ///< LocalAI takes 0 to mean that the key is absent.
};

std::span<const LocalAiKey> localai_keys();

/// Keys that describe a model, or steer parts of LocalAI that have no counterpart and need none.
bool is_descriptive_key(std::string_view name);
/// Keys that would change answers, and are not applied.
bool is_unsupported_key(std::string_view name);

}  // namespace tandem::config

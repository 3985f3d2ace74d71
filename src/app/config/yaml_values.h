#pragma once

#include <span>
#include <string>
#include <vector>

#include "app/config/config.h"
#include "base/yaml.h"

/// Converts a config's values to the arguments of flags. A `label` names the key in an Error.
namespace tandem::config {

/// A scalar's text. Throws for a sequence or mapping.
const std::string& text_of(const yaml::Node& node, const std::string& label);

/// A sequence's items. A scalar counts as a sequence of one.
std::span<const yaml::Node> items_of(const yaml::Node& node);

/// An argument, and the node whose line an Error should name.
struct PlacedText {
  const yaml::Node* place;
  std::string text;
};

/// The value for each use of the flag that the key stands for.
std::vector<PlacedText> arguments_of(const std::string& name, const yaml::Node& node, const std::string& label);

/// Rewrites the settings and values that LocalAI spells differently from the flag. Returns false if nothing is to be
/// set.
bool translate_value(std::string& setting, std::string& text);

/// Applies "huggingface://USER/REPO/FILE", and returns false for anything else.
bool apply_hub_address(Config& config, std::string_view text);

}  // namespace tandem::config

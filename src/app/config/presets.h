#pragma once

#include "base/yaml.h"

namespace tandem::config {

/// Reads llama-server's INI file as a config for each section. The keys of [*] go into all of them.
std::vector<yaml::Node> parse_presets(std::string_view text, const std::string& path);

}  // namespace tandem::config

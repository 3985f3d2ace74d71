#pragma once

#include <filesystem>
#include <map>

#include "app/config/config.h"
#include "base/yaml.h"

namespace tandem::config {

/// The keys of a config that name the model and are not settings.
struct Identity {
  std::string name;
  std::string target;  ///< If not empty, the config is only another name for that model.
  bool is_disabled = false;
};

/// Files by path, each with the revision_of() that it had just before it was read.
using FileRevisions = std::map<std::filesystem::path, std::string>;

struct ConfigFile {
  std::string path;
  std::filesystem::path folder;     ///< Where its relative paths start.
  bool is_for_process = false;      ///< Whether it may set options of the whole process, such as the port.
  FileRevisions* inputs = nullptr;  ///< If not null, receives the files that the config names, such as a template.
};

/// Applies a mapping of LocalAI's keys and of `serve`'s flags. A key that has no effect is logged with its line, and a
/// value that cannot be used is an Error that names the line.
Identity apply_yaml(Config& config, const yaml::Node& mapping, const ConfigFile& file);

/// Applies the file of --config.
void apply_config_file(Config& config, const std::string& path);

std::string read_config_text(const std::filesystem::path& path);

}  // namespace tandem::config

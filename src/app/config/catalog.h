#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "app/config/config.h"
#include "app/config/yaml_settings.h"

namespace tandem::config {

struct CatalogEntry {
  std::vector<std::string> names;  ///< The first is its id.
  std::string revision;            ///< Differs once its config, or a file that the config names, has changed.
  std::shared_ptr<const Config> config;
  std::string fault;  ///< Why there is no config.
  bool is_listed = true;
};

/// The models that the flags name: those of a folder, of config files, and of -m. The other flags are their defaults.
class Catalog {
 public:
  /// A folder or file that is missing at the start is an Error. Nothing later is.
  explicit Catalog(const Config& flags);

  /// Reads again whatever has changed. No two entries have one id.
  std::vector<CatalogEntry> entries();

 private:
  struct Defined {
    CatalogEntry entry;
    std::string target;  ///< As in Identity.
    bool is_disabled = false;
    FileRevisions inputs;
  };

  struct ReadFile {
    std::string revision;
    std::vector<Defined> models;
  };

  const std::vector<Defined>& models_of(const std::filesystem::path& path);
  std::vector<Defined> read(const std::filesystem::path& path) const;
  Defined define(const yaml::Node& mapping, const std::filesystem::path& path) const;
  void add_bare_files(std::vector<CatalogEntry>& entries, const std::vector<Defined>& defined) const;

  std::shared_ptr<const Config> flags_;
  Config defaults_;
  std::map<std::filesystem::path, ReadFile> files_;
};

}  // namespace tandem::config

#include "weights/hub/repository.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/os/output_file.h"
#include "base/os/paths.h"
#include "base/text.h"
#include "weights/convert/convert.h"
#include "weights/formats/safetensors.h"
#include "weights/hub/cache.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

fs::path fetch_gguf(Client& client, const Listing& listing, const GgufSet& model, Architectures architectures) {
  require_all_shards(listing, model);
  const fs::path version = version_folder(listing, model.paths);
  download_files(client, listing, model.paths, version, architectures);
  mark_current(version);
  return version / model.paths.front();
}

bool has_checkpoint(const Listing& listing) {
  return listing.files.contains("config.json") &&
         (listing.files.contains(formats::kSafetensorsFile) || listing.files.contains(formats::kSafetensorsIndex));
}

std::vector<std::string> description_files(const Listing& listing) {
  std::vector<std::string> paths;
  for (const std::string_view name : convert::kDescriptionFiles) {
    if (listing.files.contains(name)) paths.emplace_back(name);
  }
  return paths;
}

/// The files that a conversion may read.
std::vector<std::string> checkpoint_files(const Listing& listing) {
  std::vector<std::string> paths = description_files(listing);
  for (const auto& [path, file] : listing.files) {
    const bool weights = path.ends_with(".safetensors") || path == formats::kSafetensorsIndex;
    if (weights && path.find('/') == std::string::npos) paths.push_back(path);
  }
  return paths;
}

fs::path fetch_checkpoint(Client& client, const Listing& listing, std::string_view name,
                          std::optional<quant::Type> type) {
  const fs::path version =
      version_folder(listing, checkpoint_files(listing), fmt::format("converter {}\n", convert::kRevision));
  const auto find_converted = [&]() -> std::optional<fs::path> {
    const std::optional<quant::Type> known = type ? type : recorded_type(version);
    if (!known || !is_intact(version / converted_name(name, *known))) return std::nullopt;
    mark_current(version);
    return version / converted_name(name, *known);
  };
  if (const auto found = find_converted()) return *found;
  const OutputFile lock(version / "lock");
  if (const auto found = find_converted()) return *found;  // Another process converted it while this one waited.

  const fs::path folder = version / "checkpoint" / name;
  download_files(client, listing, download_descriptions(client, listing, folder), folder);
  const quant::Type own = convert::own_type(folder);
  record_type(version, own);
  fs::path output = version / converted_name(name, type.value_or(own));
  convert::convert_folder(folder, output, type);
  std::error_code ignored;
  fs::remove_all(folder.parent_path(), ignored);
  return output;
}

GgufSet require_file(const Listing& listing, const std::vector<GgufSet>& models, const std::string& file) {
  if (const auto model = choose_by_file(listing.paths(), file)) return *model;
  constexpr size_t kMostNamed = 30;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(models.size(), kMostNamed); ++i) names.push_back(quote(models[i].paths.front()));
  fail("{} has no file {}; {}{}{}", listing.repository, quote(file),
       models.empty() ? "it has no GGUF files, so leave out --hf-file" : "choose one of ", fmt::join(names, ", "),
       models.size() > kMostNamed ? ", ..." : "");
}

/// For a file system that has no links, such as exFAT.
void copy_whole(const fs::path& from, const fs::path& to) {
  const InputFile source(from);
  OutputFile copy(to);
  copy.require_space(source.size());
  copy.append(source.mapping());
  source.require_unchanged();
  copy.commit();
}

}  // namespace

std::string RemoteModel::label() const {
  if (converted) return std::string(convert::output_type_name(*converted));
  const std::string quant = quant_label(gguf.paths.front());
  return quant.empty() ? gguf.paths.front() : quant;
}

void require_all_shards(const Listing& listing, const GgufSet& model) {
  if (model.first_missing)
    fail("{} lacks the shard {}; choose another quant", listing.repository, quote(*model.first_missing));
}

std::vector<std::string> download_descriptions(Client& client, const Listing& listing, const fs::path& folder) {
  const auto download = [&](const std::vector<std::string>& paths) { download_files(client, listing, paths, folder); };
  download({"config.json"});
  convert::check_config(folder);
  std::vector<std::string> descriptions = description_files(listing);
  if (listing.files.contains(convert::kModulesFile)) descriptions.emplace_back(convert::kModulesFile);
  for (const std::string_view name : convert::kPreprocessingFiles) {
    if (listing.files.contains(name)) descriptions.emplace_back(name);
  }
  download(descriptions);
  convert::check_vocabulary(folder);
  if (listing.files.contains(formats::kSafetensorsFile)) return {std::string(formats::kSafetensorsFile)};
  download({std::string(formats::kSafetensorsIndex)});
  std::vector<std::string> shards = formats::read_shard_names(folder / formats::kSafetensorsIndex);
  for (const std::string& shard : shards) {
    if (listing.files.contains(shard)) continue;
    fail("{} lacks the shard {}, which its index names; choose another repository", listing.repository, quote(shard));
  }
  return shards;
}

RemoteModel choose_model(const Listing& listing, const Reference& reference, const std::string& file) {
  const std::vector<GgufSet> models = find_models(listing.paths());
  if (!file.empty()) return {require_file(listing, models, file)};
  if (const auto model = choose_by_quant(models, reference.quant, reference.role)) {
    if (reference.quant.empty() && quant_label(model->paths.front()) != "Q4_K_M") {
      log::info("{} has no Q4_K_M; using {}", listing.repository, model->paths.front());
    }
    return {*model};
  }

  const bool convertible = has_checkpoint(listing);
  const std::optional<quant::Type> type = convert::parse_output_type(reference.quant);
  if (convertible && (type || reference.quant.empty())) return {.converted = type};
  if (!convertible && models.empty()) {
    fail("{} holds neither a GGUF model nor safetensors with a config.json; choose another repository",
         listing.repository);
  }
  std::string choices = list_quants(models);
  if (convertible)
    choices.append(models.empty() ? "" : "; or ").append("F16, BF16, Q8_0, Q4_K_M, converted from its safetensors");
  fail("{} has no quant {}; choose one of {}", listing.repository, quote(reference.quant), choices);
}

fs::path fetch_model(Client& client, const Listing& listing, const Reference& reference, const std::string& file,
                     Architectures architectures) {
  const RemoteModel model = choose_model(listing, reference, file);
  if (model.gguf.paths.empty()) return fetch_checkpoint(client, listing, reference.name(), model.converted);
  return fetch_gguf(client, listing, model.gguf, architectures);
}

void fetch_projector(Client& client, const Listing& listing, const fs::path& model, ProjectorTypes types) {
  const std::vector<std::string> paths = listing.paths();
  const std::string in_repository = model.lexically_relative(version_holding(model)).generic_string();
  const std::optional<std::string> chosen = choose_projector(paths, in_repository);
  // A converted model is not in the listing, and has its projector from the conversion.
  if (!chosen || !listing.files.contains(in_repository)) return;
  const fs::path version = version_folder(listing, {&*chosen, 1});
  std::error_code error;
  try {
    download_files(client, listing, {&*chosen, 1}, version, {}, types);
  } catch (const UnusableProjector& refusal) {
    log::warn("the model takes no images: {}", refusal.what());
    fs::remove(version, error);  // Only if it is empty.
    return;
  }
  const fs::path link = convert::projector_path(model);
  if (fs::equivalent(link, version / *chosen, error)) return;
  std::ignore = delete_file(link);
  error = link_file((version / *chosen).lexically_relative(link.parent_path()), link);
  // Another process may have made the same link.
  if (error && error != std::errc::file_exists) copy_whole(version / *chosen, link);
}

}  // namespace tandem::hub

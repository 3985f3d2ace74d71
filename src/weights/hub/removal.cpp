// Deletes a model from Tandem's cache.

#include <algorithm>
#include <map>

#include "base/os/file.h"
#include "base/os/file_lock.h"
#include "base/os/paths.h"
#include "base/text.h"
#include "weights/hub/cache.h"
#include "weights/hub/store_sources.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

/// The folders that hold a model's files, each before its parent, with their times. Throws if one is a link.
std::map<fs::path, fs::file_time_type, std::greater<>> folders_holding(const StoredModel& model) {
  std::map<fs::path, fs::file_time_type, std::greater<>> folders;
  for (const fs::path& file : model.files) {
    for (fs::path folder = file.parent_path(); folder != model.home; folder = folder.parent_path()) {
      TANDEM_CHECK(folder.has_relative_path());
      if (is_link(folder)) {
        fail("nothing is freed, since {} lies behind the link {}, which is not followed; delete it by hand",
             quote(model.name), folder.string());
      }
      std::error_code ignored;
      folders.emplace(folder, modification_time(folder, ignored));
    }
  }
  return folders;
}

uint64_t remove_files(const StoredModel& model) {
  const auto folders = folders_holding(model);
  for (const fs::path& file : model.files) {
    if (file.string().ends_with(kPartSuffix) && is_being_written(file))
      fail("{} is being downloaded or converted; stop that, or wait for it, and try again", quote(model.name));
  }
  uint64_t freed = 0;
  std::error_code error;
  for (const fs::path& file : model.files) {
    const bool frees = !is_link(file) && count_names(file) == 1;
    const uint64_t bytes = frees ? size_of_file(file).value_or(0) : 0;
    error = delete_file(file);
    if (error && error != std::errc::no_such_file_or_directory) fail_io("delete", file, error);
    if (!error) freed += bytes;
    std::ignore = delete_file(use_record(file));
  }
  for (const auto& [folder, time] : folders) {
    // A version's time ranks it, so one that still holds another model must not become the newest.
    if (!fs::remove(folder, error) && version_holding(folder / "file") == folder)
      error = set_modification_time(folder, time);
  }
  return freed;
}

}  // namespace

uint64_t remove_model(const StoredModel& model) {
  // What it shares with other models may have changed since it was found, and so may its name.
  Scan scan;
  for (const StoredModel& present : own_models(scan)) {
    if (std::ranges::find_first_of(present.files, model.files) != present.files.end() &&
        (present.name == model.name || present.path == model.path))
      return remove_files(present);
  }
  fail<NotStored>("{} is no longer in the store", quote(model.name));
}

}  // namespace tandem::hub

#include "app/server/webui/assets.h"

#include <algorithm>
#include <array>

namespace tandem::webui {
namespace {

using std::string_view_literals::operator""sv;

struct File {
  std::string_view path;
  Asset asset;
};

constexpr std::array kFiles = std::to_array<File>({
#include "page_files.inc"
});

}  // namespace

std::optional<Asset> find_asset(std::string_view path) {
  const auto* const file = std::ranges::find(kFiles, path == "/" ? "/index.html"sv : path, &File::path);
  if (file == kFiles.end()) return std::nullopt;
  return file->asset;
}

}  // namespace tandem::webui

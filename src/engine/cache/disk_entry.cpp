#include "engine/cache/disk_entry.h"

#include <algorithm>
#include <bit>

#include <xxhash.h>

#include "base/error.h"
#include "base/os/private_files.h"
#include "base/text.h"

namespace tandem::disk {
namespace {

constexpr std::array<std::string_view, 3> kExtensions{".page", ".state", ".digest"};

struct Header {
  std::array<char, 8> magic{'T', 'A', 'N', 'D', 'E', 'M', 'K', 'V'};
  uint32_t version = 1;
  Kind kind = Kind::Page;
  uint64_t position;
  uint64_t size;
  Sha256 key;
  uint64_t checksum;

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == kHeaderBytes && std::endian::native == std::endian::little);

Header header_for(const Entry& entry, std::span<const std::byte> contents) {
  return {.kind = entry.kind,
          .position = entry.position,
          .size = contents.size(),
          .key = entry.key,
          .checksum = XXH3_64bits(contents.data(), contents.size())};
}

}  // namespace

std::string Entry::file_name() const {
  return fmt::format("{}-{}{}", position, to_hex(std::span(key).first(16)),
                     kExtensions.at(static_cast<size_t>(kind) - 1));
}

std::optional<uint64_t> position_in_name(const std::filesystem::path& path) {
  if (std::ranges::count(kExtensions, path.extension().string()) == 0) return std::nullopt;
  const std::string stem = path.stem().string();
  return parse_integer(std::string_view(stem).substr(0, stem.find('-')));
}

void write_entry(const std::filesystem::path& path, const Entry& entry, std::span<const std::byte> contents) {
  const Header header = header_for(entry, contents);
  write_private_file(path, {std::as_bytes(std::span(&header, 1)), contents});
}

void read_entry(const std::filesystem::path& path, const Entry& entry, std::span<std::byte> contents) {
  const InputFile file(path);
  if (file.size() != sizeof(Header) + contents.size()) {
    fail("{} is damaged: it has {} bytes in place of {}", path.string(), file.size(), sizeof(Header) + contents.size());
  }
  Header header{};
  file.read_unchecked(0, std::as_writable_bytes(std::span(&header, 1)));
  file.read_unchecked(sizeof(Header), contents);
  if (header != header_for(entry, contents)) fail("{} is damaged: its header or checksum is wrong", path.string());
}

}  // namespace tandem::disk

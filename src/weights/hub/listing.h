#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weights/hub/client.h"

namespace tandem::hub {

struct RemoteFile {
  std::string path;  ///< Safe to join to a folder.
  uint64_t size = 0;
  std::string checksum;  ///< SHA-256 for a file in LFS, else git's SHA-1; empty if the hub gives none.

  bool has_sha256() const { return checksum.size() == 64; }
};

/// A repository's files at one moment.
struct Listing {
  std::string repository;
  std::string revision;  ///< The commit, or "main" if the hub does not tell it.
  std::map<std::string, RemoteFile, std::less<>> files;

  std::vector<std::string> paths() const;
};

/// How long to keep trying to reach the hub.
enum class Patience {
  Full,   ///< Retries transient failures.
  Brief,  ///< One short attempt, for when a cached copy is available.
};

Listing list_repository(Client& client, const std::string& repository, Patience patience);

/// Adds the files on one page of the hub's tree listing.
void add_page(std::string_view page, Listing& listing);

}  // namespace tandem::hub

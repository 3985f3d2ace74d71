#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "weights/hub/client.h"
#include "weights/hub/listing.h"

namespace tandem::hub {

/// The architectures that are worth downloading. Empty means all.
using Architectures = std::span<const std::string_view>;

/// Downloads the files at `paths` into `folder`, skipping those already there and linking to those in Hugging Face's
/// cache. Each appears only when its size and checksum are right; until then it is PATH.part, which a later call
/// continues.
void download_files(Client& client, const Listing& listing, std::span<const std::string> paths,
                    const std::filesystem::path& folder, Architectures architectures = {});

}  // namespace tandem::hub

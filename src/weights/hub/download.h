#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "weights/hub/client.h"
#include "weights/hub/listing.h"

namespace tandem::hub {

/// Downloads the files at `paths` into `folder`, skipping those already there. Each appears only when its size
/// and checksum are right; until then it is PATH.part, which a later call continues.
void download_files(Client& client, const Listing& listing, std::span<const std::string> paths,
                    const std::filesystem::path& folder);

}  // namespace tandem::hub

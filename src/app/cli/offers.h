#pragma once

#include "app/config/config.h"
#include "app/server/registry.h"

namespace tandem::cli {

/// For a server::Registry: the models that the flags name, as they are at each call. Their plans fit together.
std::function<std::vector<server::Offer>()> offers_from(const config::Config& flags);

/// Loads the one model that the flags name, and offers it for good. A failure of this first load is thrown as it is.
std::function<std::vector<server::Offer>()> permanent_offer(const config::Config& flags);

}  // namespace tandem::cli

#pragma once

#include "app/server/http/server.h"
#include "app/server/options.h"

namespace tandem::server {

/// Whether the request bears one of the keys, or none is needed. The time taken tells nothing about them.
bool has_valid_key(const Access& access, const http::Request& request);

/// False for what a browser sends on behalf of another site's page, unless that site is allowed.
bool is_from_allowed_site(const Access& access, const http::Request& request);

/// What lets an allowed site's page read the answer, or pass its preflight. Empty for any other request.
http::Headers cors_headers(const Access& access, const http::Request& request);

}  // namespace tandem::server

#pragma once

#include <string_view>

#include "app/server/http/server.h"
#include "app/server/options.h"
#include "session/registry.h"

namespace tandem::server {

/// Answers one request, on any route. `registry` is null while the first model is loading: the web page is served
/// then, and every other route answers 503.
void answer(const Options& options, session::Registry* registry, http::Exchange& exchange);

/// Formats an error that the HTTP layer raises itself, for http::ServerOptions::make_error.
http::Response transport_error(int status, std::string_view message);

}  // namespace tandem::server

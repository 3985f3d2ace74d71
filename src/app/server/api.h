#pragma once

#include <string_view>

#include "app/server/http/server.h"
#include "app/server/options.h"
#include "engine/request.h"

namespace tandem::server {

class Registry;

/// The server's models. Without a registry they are still loading: the web page is served, and every other route
/// answers 503.
struct Served {
  Registry* registry = nullptr;
  bool has_one_model = true;  ///< It is always loaded, and takes every request whatever model that names.
};

/// Every route. Of `options`, only those that concern the whole server count.
void answer(const Options& options, const Served& served, http::Exchange& exchange);

/// For http::ServerOptions::make_error.
http::Response transport_error(int status, std::string_view message);

/// For engine::EngineOptions::on_finish: one line with the reuse and the speeds, and no text.
void log_request(const engine::Progress& progress);

}  // namespace tandem::server

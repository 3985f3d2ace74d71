#pragma once

#include <memory>
#include <string_view>

#include "engine/engine.h"
#include "formats/gguf.h"
#include "http/server.h"
#include "server/options.h"

namespace tandem::server {

struct Service;

/// Every route, for one model.
class Api {
 public:
  /// The engine and the model must outlive this. A default that cannot be used is an Error.
  Api(engine::Engine& engine, const formats::Gguf& model, Options options);
  ~Api();

  /// Safe to call from many threads.
  void handle(http::Exchange& exchange) const;

 private:
  std::unique_ptr<const Service> service_;
};

/// Stands in for Api::handle until there is one: the web page is served, and every other route answers 503.
void handle_while_loading(const Options& options, http::Exchange& exchange);

/// For http::ServerOptions::make_error.
http::Response transport_error(int status, std::string_view message);

/// For engine::EngineOptions::on_finish: one line with the reuse and the speeds, and no text.
void log_request(const engine::Progress& progress);

}  // namespace tandem::server

#pragma once

#include "app/cli/load.h"
#include "app/server/registry.h"

namespace tandem::cli {

/// Those that need no model. A fault in them is an Error.
server::Options server_options(const config::Config& config);

/// A model with its engine, ready for requests.
class HostedModel final : public server::Hosted {
 public:
  explicit HostedModel(const config::Config& config);

  const server::Service& service() const override { return service_; }
  server::Claim claim() const override;
  const std::vector<std::shared_ptr<const InputFile>>& files() const override { return model_.files; }

 private:
  std::unique_ptr<disk::Store> store_;
  LoadedModel model_;
  engine::Engine engine_;
  server::Service service_;
};

}  // namespace tandem::cli

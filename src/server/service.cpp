#include "server/service.h"

#include "server/report.h"

namespace tandem::server {

Service::Service(engine::Engine& running, const formats::Gguf& file, Options chosen)
    : engine(running), model(file), options(std::move(chosen)), started_at(unix_time()) {
  sampling::validate(options.sampling, tokenizer().size());
}

}  // namespace tandem::server

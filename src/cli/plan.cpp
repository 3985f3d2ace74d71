#include <nlohmann/json.hpp>

#include "base/process.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "exec/plan_report.h"
#include "model/architectures.h"

namespace tandem::cli {
namespace {

std::string plan_as_json(const PlannedModel& model, const formats::Gguf& gguf) {
  nlohmann::ordered_json json{{"context", model.plan.host.context},
                              {"sequences", model.plan.host.sequences},
                              {"batch", model.plan.capacity.rows}};
  for (const exec::DeviceReport& device : exec::report_devices(model.plan, model.devices)) {
    json["devices"][device.name] = {{"planned_bytes", device.planned},
                                    {"available_bytes", device.available},
                                    {"weights_bytes", device.weights},
                                    {"mapped_bytes", device.mapped},
                                    {"kv_bytes", device.kv},
                                    {"state_bytes", device.state},
                                    {"scratch_bytes", device.scratch},
                                    {"prompt_cache_bytes", device.prompt_cache},
                                    {"expert_cache_bytes", device.expert_cache},
                                    {"drafter_bytes", device.drafter},
                                    {"read_per_token_bytes", device.read_per_token}};
  }
  for (const formats::Tensor& tensor : gguf.tensors()) {
    if (const auto device = exec::device_of_tensor(model.plan.partition, tensor.name))
      json["tensors"][tensor.name] = model.devices[*device]->name();
  }
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace

void plan(const config::Config& config) {
  const formats::Gguf gguf = open_model(config);
  const PlannedModel model =
      plan_model(config, gguf, model::read_model(gguf, config.rope), serving_workload(config.server));
  if (config.plans_in_json) return write_stdout(plan_as_json(model, gguf));
  for (const std::string& line : exec::describe(model.plan, model.devices)) write_stdout(line + "\n");
}

}  // namespace tandem::cli

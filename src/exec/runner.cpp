#include "exec/runner.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace tandem::exec {
namespace {

/// A mixture of experts divides its rows among them, and needs a larger batch before reading their weights pays.
ops::Capacity choose_capacity(const ops::Program& program, const RunnerOptions& options) {
  const bool has_experts = std::ranges::any_of(program.matrices, [](const ops::Matrix& m) { return m.experts > 1; });
  const size_t rows = std::min({options.batch_rows.value_or(has_experts ? 2048 : 512),
                                options.most_batch_rows.value_or(SIZE_MAX), options.memory.context.value_or(SIZE_MAX)});
  return {.rows = rows,
          .logit_rows = std::min(rows, std::max(options.logit_rows, options.memory.sequences)),
          .kv_types = options.kv_types};
}

void report(const MemoryPlan& plan, const MemoryWishes& wishes) {
  if (!wishes.context && plan.context == wishes.trained_context) {
    log::info("context: {} tokens, the model's trained length (-c sets another)", plan.context);
  } else if (!wishes.context) {
    log::info("context: {} tokens, the most that fits comfortably; the model was trained for {} (-c sets another)",
              plan.context, wishes.trained_context);
  } else if (plan.context > wishes.trained_context) {
    log::warn(
        "a context of {} tokens is more than the {} that the model was trained for; for sequences that long, see "
        "--rope-scaling yarn, --rope-scale and --yarn-orig-ctx",
        plan.context, wishes.trained_context);
  }
  log::info("memory: {}", plan.summary());
  if (plan.sequences < wishes.sequences) {
    log::warn("there is memory for the recurrent state of {} requests at once, not {}; others wait", plan.sequences,
              wishes.sequences);
  }
  if (const uint64_t spare = plan.available_bytes - plan.planned_bytes() + plan.cache_bytes();
      wishes.cache.bytes > spare) {
    log::warn("--cache-ram asks for {}, and only {} is spare; using {}", format_bytes(wishes.cache.bytes.value_or(0)),
              format_bytes(spare), format_bytes(plan.cache_bytes()));
  }
  if (plan.state_bytes > 0 && plan.checkpoints == 0 && wishes.cache.bytes != 0U && wishes.cache.checkpoints != 0U) {
    log::warn("the prompt cache has no room for a checkpoint of {}, so an edited prompt is read from its start",
              format_bytes(plan.state_bytes));
  }
  if (plan.mapped_bytes > 0) {
    log::warn("the model is larger than the available memory, so {} of it is read from the file as it runs, slowly",
              format_bytes(plan.mapped_bytes));
  }
}

/// Each running sequence needs a row of logits.
MemoryWishes within(const ops::Capacity& capacity, MemoryWishes wishes) {
  wishes.sequences = std::min(wishes.sequences, capacity.logit_rows);
  return wishes;
}

}  // namespace

Runner::Runner(ops::Program program, std::unique_ptr<ops::Device> device, const RunnerOptions& options)
    : program_(std::move(program)),
      device_(std::move(device)),
      capacity_(choose_capacity(program_, options)),
      plan_(plan_memory(program_, device_->footprint(program_, capacity_), within(capacity_, options.memory),
                        std::min(device_->available_bytes(), options.memory_limit.value_or(UINT64_MAX)))) {
  report(plan_, within(capacity_, options.memory));
  checkpoints_ = Region(plan_.checkpoints * plan_.state_bytes, "checkpoints");
  executor_ = device_->load(program_, capacity_, plan_.allocation);
}

}  // namespace tandem::exec

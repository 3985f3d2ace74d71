#include "exec/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::exec {
namespace {

/// For what the plan does not itemise: the program, the vocabulary, requests in flight.
constexpr uint64_t kHeadroom = 128 * kMiB;

/// Weights give way to a context of this size, and to no larger one.
constexpr size_t kSmallContext = 4096;

uint64_t less_or_zero(uint64_t a, uint64_t b) { return a - std::min(a, b); }

/// Rounded down to a multiple of 256 where that leaves any.
size_t tokens_fitting(uint64_t bytes, uint64_t page_bytes) {
  const uint64_t tokens = bytes / page_bytes * ops::kPageTokens;
  return tokens >= 256 ? tokens / 256 * 256 : tokens;
}

/// Every token reads the dense matrices and few of the experts, so the dense ones come first.
void choose_resident(const ops::Program& program, const ops::Footprint& footprint, uint64_t budget, MemoryPlan& plan) {
  plan.allocation.resident.assign(program.matrices.size(), false);
  for (const bool experts : {false, true}) {
    for (size_t id = 0; id < program.matrices.size(); ++id) {
      if ((program.matrices[id].experts > 1) != experts) continue;
      const bool fits = plan.resident_bytes + footprint.matrices[id] <= budget;
      plan.allocation.resident[id] = fits;
      (fits ? plan.resident_bytes : plan.mapped_bytes) += footprint.matrices[id];
    }
  }
}

}  // namespace

std::string MemoryPlan::summary() const {
  const std::string mapped = mapped_bytes > 0 ? fmt::format(" (and {} mapped)", format_bytes(mapped_bytes)) : "";
  return fmt::format("weights {}{}, KV {} for {} tokens, scratch {}; {} available", format_bytes(resident_bytes),
                     mapped, format_bytes(kv_bytes), context, format_bytes(scratch_bytes),
                     format_bytes(available_bytes));
}

MemoryPlan plan_memory(const ops::Program& program, const ops::Footprint& footprint, const MemoryWishes& wishes,
                       uint64_t available_bytes) {
  const auto kv_bytes = [&](size_t tokens) {
    return checked_multiply(ceil_div(tokens, ops::kPageTokens), footprint.kv_page).value_or(UINT64_MAX / 2);
  };
  const uint64_t weights = std::accumulate(footprint.matrices.begin(), footprint.matrices.end(), uint64_t{0});
  const uint64_t fixed = footprint.scratch + std::min(kHeadroom, available_bytes / 16);
  const uint64_t room = less_or_zero(available_bytes, fixed);
  const size_t small_context = std::min(kSmallContext, wishes.context.value_or(wishes.trained_context));
  const bool weights_fit = weights + kv_bytes(small_context) <= room;
  const bool mapping = !weights_fit && wishes.allow_mapping;

  // Mapped weights live in the page cache, so most of the room is left to it.
  const uint64_t kv_room = mapping ? room / 2 : less_or_zero(room, weights);
  const size_t most = tokens_fitting(kv_room, footprint.kv_page);
  const size_t comfortable = std::max(tokens_fitting(kv_room / 2, footprint.kv_page), std::min(small_context, most));
  MemoryPlan plan{.context = wishes.context.value_or(std::min(wishes.trained_context, comfortable)),
                  .scratch_bytes = footprint.scratch,
                  .available_bytes = available_bytes};
  if (most == 0) {
    fail("the model needs at least {} of memory and {} is available; {}",
         format_bytes(fixed + (mapping ? 2 * footprint.kv_page : weights + footprint.kv_page)),
         format_bytes(available_bytes),
         mapping ? "free some memory or use a smaller -ub" : "leave out --no-mmap to run it from the file");
  }
  plan.kv_bytes = kv_bytes(plan.context);
  if (plan.kv_bytes > kv_room) {
    const auto gib = [](uint64_t bytes) { return static_cast<double>(bytes) / kGiB; };
    fail(
        "a context of {} tokens needs {:.2f} GiB of memory ({:.2f} GiB for its KV cache) and {:.2f} GiB is available; "
        "-c {} would fit",
        plan.context, gib(fixed + plan.kv_bytes + (mapping ? room - kv_room : weights)), gib(plan.kv_bytes),
        gib(available_bytes), most);
  }
  plan.allocation.pages = ceil_div(plan.context, ops::kPageTokens);
  choose_resident(program, footprint, mapping ? (room - plan.kv_bytes) / 2 : weights, plan);
  return plan;
}

}  // namespace tandem::exec

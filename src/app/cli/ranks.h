#pragma once

#include "app/cli/load.h"
#include "runtime/cluster/link.h"

/// Dividing a model among ranks, and agreeing on their plans.
namespace tandem::cli {

/// For rank 0, or with no link for all ranks that --assume-ram lists. `planned` comes with the whole model's program,
/// and gets rank 0's program, devices and plan, and the reports of all.
void plan_ranks(const config::Config& config, const formats::Gguf& gguf, const model::ModelSpec& spec,
                const exec::RunnerOptions& options, cluster::Link* link, PlannedModel& planned);

/// Has all ranks load what they have planned.
std::unique_ptr<exec::Runner> load_ranks(PlannedModel& planned, cluster::Link& link);

/// Call in its place to load nothing. Said once more, it ends the other ranks.
void release_ranks(cluster::Link& link);

/// Another rank's side of these, and of the model's life after them.
void follow_one_model(const config::Config& config, cluster::Link& link);

}  // namespace tandem::cli

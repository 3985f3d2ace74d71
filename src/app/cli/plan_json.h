#pragma once

#include "app/cli/load.h"
#include "model/lower.h"

/// A plan, for people and for programs.
namespace tandem::cli {

/// One rank's report, as it travels.
std::string rank_as_json(size_t rank, const std::string& host, model::LayerRange layers, const exec::Plan& plan,
                         const exec::Devices& devices, const formats::Gguf& gguf);

std::string plan_as_json(const PlannedModel& model, const formats::Gguf& gguf);
std::vector<std::string> plan_in_words(const PlannedModel& model);

}  // namespace tandem::cli

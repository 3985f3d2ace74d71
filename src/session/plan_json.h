#pragma once

#include "model/lower.h"
#include "session/load.h"

/// Reports of a plan, as JSON and as text.
namespace tandem::session {

/// One rank's part of a plan, as it is sent to rank 0.
std::string rank_as_json(size_t rank, const std::string& host, model::LayerRange layers, const plan::Plan& plan,
                         const plan::Devices& devices, const formats::Gguf& gguf);

std::string plan_as_json(const Plan& plan, const formats::Gguf& gguf);
std::vector<std::string> plan_in_words(const Plan& plan);

}  // namespace tandem::session

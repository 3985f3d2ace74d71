#include "app/config/environment.h"

#include <algorithm>
#include <array>

#include "app/config/named_setting.h"
#include "base/log.h"
#include "base/os/process.h"
#include "base/text.h"

namespace tandem::config {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kLlamaPrefix = "LLAMA_ARG_";
constexpr std::string_view kLocalAiPrefix = "LOCALAI_";

/// Variables that are not a prefix and a flag's name. api_keys() reads those with no setting.
constexpr auto kIrregularVariables = std::to_array<Renaming>({
    {"LLAMA_ARG_BATCH", "batch_size"},
    {"LLAMA_ARG_UBATCH", "ubatch_size"},
    {"LLAMA_ARG_N_PARALLEL", "parallel"},
    {"LLAMA_ARG_ROPE_SCALING_TYPE", "rope_scaling"},
    {"LLAMA_ARG_ENDPOINT_METRICS", "metrics"},
    {"LLAMA_ARG_ENDPOINT_SLOTS", "slots"},
    {"LLAMA_ARG_NO_ENDPOINT_SLOTS", "no_slots"},
    {"LLAMA_ARG_ENDPOINT_PROPS", "props"},
    {"LLAMA_ARG_THINK", "reasoning_format"},
    {"LLAMA_ARG_THINK_BUDGET", "reasoning_budget"},
    {"LLAMA_ARG_THINK_BUDGET_MESSAGE", "reasoning_budget_message"},
    {"LLAMA_ARG_STATIC_PATH", "path"},
    {"LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "checkpoint_min_step"},
    {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K", "spec_draft_type_k"},
    {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V", "spec_draft_type_v"},
    {"LLAMA_ARG_SPEC_DRAFT_HF_REPO", "spec_draft_hf"},
    {"LLAMA_CHAT_TEMPLATE_KWARGS", "chat_template_kwargs"},
    {"LLAMA_LOG_FILE", "log_file"},
    {"LLAMA_LOG_COLORS", "log_colors"},
    {"LLAMA_LOG_VERBOSITY", "log_verbosity"},
    {"LLAMA_OFFLINE", "offline"},
    {"MODELS_PATH", "models_path"},
    {"WATCHDOG_IDLE", "watchdog_idle"},
    {"WATCHDOG_IDLE_TIMEOUT", "watchdog_idle_timeout"},
    {"LLAMA_ARG_API_KEY_FILE", ""},
    {"LOCALAI_API_KEY", ""},
});

std::string setting_of(const std::string& variable, Commands command) {
  const auto* irregular = std::ranges::find(kIrregularVariables, variable, &Renaming::first);
  if (irregular != kIrregularVariables.end()) return std::string(irregular->second);
  if (variable.starts_with(kLlamaPrefix)) return to_lower(variable.substr(kLlamaPrefix.size()));
  const bool is_localai = (command & kServe) != 0 && variable.starts_with(kLocalAiPrefix);
  return is_localai ? to_lower(variable.substr(kLocalAiPrefix.size())) : "";
}

void warn_of_unknown(const std::string& variable, const std::string& setting) {
  const std::vector<std::string> names = setting_names(kEveryCommand);
  const auto near = nearest_word(setting, std::vector<std::string_view>(names.begin(), names.end()));
  std::string spelling = near ? variable.substr(0, variable.size() - setting.size()) + std::string(*near) : "";
  for (char& letter : spelling) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  log::warn("the variable {} has no effect{}", quote(variable), near ? "; did you mean " + spelling + "?" : "");
}

}  // namespace

void apply_environment(Config& config, Commands command, const std::function<bool(const Option&)>& is_given) {
  // In the order of their names, and then those that turn something off, which win.
  std::vector<std::string> variables = environment_names();
  const auto is_negative = [](const std::string& variable) { return variable.starts_with("LLAMA_ARG_NO_"); };
  std::ranges::sort(variables, {}, [&](const std::string& name) { return std::pair(is_negative(name), name); });
  for (const std::string& variable : variables) {
    const std::string setting = setting_of(variable, command);
    const std::optional<std::string> value = environment_variable(variable);
    if (setting.empty() || (!value && !is_negative(variable))) continue;
    const Option* option = find_named(setting, command);
    if (option == nullptr && find_named(setting, kEveryCommand) == nullptr) warn_of_unknown(variable, setting);
    if (option == nullptr || is_given(*option)) continue;
    apply_named(config, setting, command, {variable, is_negative(variable) ? "on" : *value});
  }
}

}  // namespace tandem::config

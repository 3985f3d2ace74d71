#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "base/error.h"
#include "base/os/child_process.h"
#include "base/os/process.h"
#include "base/text.h"
#include "session/plan_json.h"
#include "session/quant_survey.h"

namespace tandem::cli {
namespace {

using session::QuantRow;

struct FitName {
  std::string_view key, words;
};

constexpr std::array<FitName, 5> kFitNames{
    {{"no", "no"}, {"disk", "from disk"}, {"ram", "RAM"}, {"gpu+ram", "GPU + RAM"}, {"gpu", "GPU"}}};

const FitName& fit_name(const QuantRow& row) { return kFitNames.at(static_cast<size_t>(row.summary.fit)); }

std::string quant_table(const session::QuantSurvey& survey) {
  std::vector<std::vector<std::string>> cells{{"  Quant", "Size", "Fits", "Longest context", "Decode/s", "Prefill/s"}};
  std::string faults;
  for (const QuantRow& row : survey.rows) {
    const std::optional<session::Estimate>& estimate = row.summary.estimate;
    const session::Rates rates = estimate ? estimate->at_start : session::Rates{};
    const bool is_pick = survey.pick && &row == &survey.rows[*survey.pick];
    cells.push_back({(is_pick ? "* " : "  ") + printable(row.quant), format_bytes(row.bytes),
                     std::string(fit_name(row).words),
                     row.longest_context > 0 ? fmt::to_string(row.longest_context) : "-",
                     rates.decode ? session::format_rate(*rates.decode) : "-",
                     estimate ? session::format_rate(rates.prefill) : "-"});
    if (!row.fault.empty()) faults += printable(fmt::format("{}: {}", row.quant, row.fault)) + "\n";
  }
  const bool uses_gpu = std::ranges::any_of(
      survey.rows, [](const QuantRow& row) { return row.summary.estimate && row.summary.estimate->uses_gpu; });
  std::string text = as_table(cells, "<><>>>");
  text += fmt::format("\nSpeeds are estimates, in tokens a second{}.\n{}", uses_gpu ? ", and unverified on a GPU" : "",
                      faults);
  if (!survey.pick) return text + "None fits in memory; choose a smaller model.\n";
  const QuantRow& pick = survey.rows[*survey.pick];
  return text + printable(fmt::format("* The pick is {}: tandem serve {}", pick.quant, pick.flags)) + "\n";
}

Json survey_as_json(const session::QuantSurvey& survey) {
  const QuantRow& shown = survey.rows[survey.shown];
  Json json = shown.summary.json;
  json["quant"] = shown.quant;
  json["pick"] = survey.pick ? Json(survey.rows[*survey.pick].quant) : Json();
  for (const QuantRow& row : survey.rows) {
    Json entry{{"quant", row.quant},
               {"flags", row.flags},
               {"size_bytes", row.bytes},
               {"fits", row.summary.fits_in_memory()},
               {"runs_from", fit_name(row).key},
               {"longest_context", row.longest_context}};
    if (row.summary.estimate) entry["estimate"] = session::estimate_as_json(*row.summary.estimate);
    if (!row.fault.empty()) entry["error"] = row.fault;
    json["quants"].push_back(std::move(entry));
  }
  return json;
}

/// Ctrl-C, SIGTERM or a closed terminal must unwind the survey, or its temporary files would stay.
std::optional<session::QuantSurvey> survey_until_stopped(const config::Config& config) {
  const StopTrap trap;
  const auto is_stopped = [&] { return trap.stop_status().has_value(); };
  std::optional<session::QuantSurvey> survey;
  try {
    survey = session::survey_quants(config, config.assumed_speeds, is_stopped);
  } catch (const Error&) {
    if (!is_stopped()) throw;
  }
  if (const std::optional<int> status = trap.stop_status()) throw ExitStatus{*status};
  return survey;
}

void write_lines(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) write_stdout(line + "\n");
}

}  // namespace

void plan(const config::Config& config, cluster::Link* link) {
  const auto survey = link == nullptr ? survey_until_stopped(config) : std::nullopt;
  if (!survey) {
    const session::PlanSummary summary = session::summarize_plan(config, config.assumed_speeds, link);
    return config.plans_in_json ? write_stdout(session::to_indented_text(summary.json)) : write_lines(summary.lines);
  }
  const QuantRow& shown = survey->rows[survey->shown];
  if (config.plans_in_json) {
    write_stdout(session::to_indented_text(survey_as_json(*survey)));
  } else {
    if (shown.fault.empty()) write_stdout(fmt::format("With {}:\n", printable(shown.quant)));
    write_lines(shown.summary.lines);
    write_stdout("\n" + quant_table(*survey));
  }
  if (!shown.fault.empty()) fail("{}", shown.fault);
}

}  // namespace tandem::cli

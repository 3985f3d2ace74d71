#include "session/quant_survey.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log_setup.h"
#include "base/text.h"
#include "model/architectures.h"
#include "weights/formats/gguf_header.h"
#include "weights/hub/cache.h"
#include "weights/hub/stand_ins.h"

namespace tandem::session {
namespace {

// docs/plan.md gives the rule that uses these.
constexpr size_t kContextForAgents = 32768;
constexpr double kComfortableDecoding = 20;
constexpr double kFewestGoodBits = 4, kUsualBits = 5, kMostUsefulBits = 9;

constexpr size_t kContextStep = 1024;

/// The longest -c with which all weights stay in memory, or 0.
size_t longest_context(Options options, const formats::Gguf& gguf, const model::ModelSpec& spec) {
  const log::Silence silence;
  options.wants_trained_context = false;
  options.longest_context.reset();
  options.runner.memory.allow_mapping = false;
  options.runner.placement.caches_experts = false;  // The cache takes only what is left, and is slow to plan.
  const auto fits = [&](size_t context) {
    options.runner.memory.context = context;
    try {
      plan_model(options, gguf, spec, serving_workload(options, nullptr), nullptr);
      return true;
    } catch (const Error&) {
      return false;  // A fault that has nothing to do with the context recurs in the plan itself.
    }
  };
  if (fits(spec.trained_context)) return spec.trained_context;
  size_t fitting = 0, failing = ceil_div(spec.trained_context, kContextStep);
  while (failing - fitting > 1) {
    const size_t middle = std::midpoint(fitting, failing);
    (fits(middle * kContextStep) ? fitting : failing) = middle;
  }
  return fitting * kContextStep;
}

void fill_row(const Options& options, SpeedEstimator& estimator, QuantRow& row) {
  const formats::Gguf gguf = open_model(options);
  const model::ModelSpec spec = read_spec(options, gguf);
  double weights = 0, bytes = 0;
  for (const formats::Tensor& tensor : gguf.tensors()) {
    weights += static_cast<double>(tensor.elements());
    bytes += static_cast<double>(tensor.bytes());
  }
  row.bits_per_weight = 8 * bytes / weights;
  row.bytes = 0;
  for (const auto& file : gguf.files()) row.bytes += file->size();
  row.longest_context = longest_context(options, gguf, spec);
  row.has_usual_context =
      row.longest_context >= std::min(spec.trained_context, options.runner.memory.context.value_or(kContextForAgents));
  row.summary = summarize_plan(options, gguf, spec, estimator, nullptr);
}

/// The options with the stand-ins in place of the repository's files.
Options with_stand_ins(Options options, const hub::StandIns::Files& files) {
  options.source = {.path = files.model.string(), .token = options.source.token};
  options.vision.default_projector = files.projector.string();
  return options;
}

std::optional<size_t> pick_quant(const std::vector<QuantRow>& rows) {
  const auto last_that = [&](const auto& is_wanted) -> std::optional<size_t> {
    for (size_t i = rows.size(); i-- > 0;) {
      if (rows[i].summary.fits_in_memory() && rows[i].has_usual_context && is_wanted(rows[i])) return i;
    }
    return std::nullopt;
  };
  const auto is_good_and_fast = [](const QuantRow& row) {
    const std::optional<Estimate>& estimate = row.summary.estimate;
    return row.bits_per_weight >= kFewestGoodBits && row.bits_per_weight <= kMostUsefulBits && estimate &&
           estimate->at_start.decode.value_or(HUGE_VAL) >= kComfortableDecoding;
  };
  const auto usual = std::ranges::find_if(
      rows, [](const QuantRow& row) { return row.quant.ends_with("Q4_K_M") && row.bits_per_weight > 0; });
  const auto is_no_larger_than_usual = [&](const QuantRow& row) {
    return usual != rows.end() ? row.bytes <= usual->bytes : row.bits_per_weight <= kUsualBits;
  };
  if (const auto found = last_that(is_good_and_fast)) return found;
  if (const auto found = last_that(is_no_larger_than_usual)) return found;
  const auto smallest = std::ranges::find_if(rows, [](const QuantRow& row) { return row.summary.fits_in_memory(); });
  if (smallest == rows.end()) return std::nullopt;
  return static_cast<size_t>(smallest - rows.begin());
}

QuantSurvey survey_with(Options options, const AssumedSpeeds& assumed, hub::Patience patience,
                        const std::function<bool()>& is_cancelled) {
  const hub::ModelSource source = source_of(options);
  hub::StandIns stand_ins(source, patience, is_cancelled);
  std::optional<hub::StandIns> of_draft;
  if (hub::ModelSource& draft = options.speculation.draft; !draft.repository.empty()) {
    draft.token = source.token;
    draft.is_draft = true;
    of_draft.emplace(draft, hub::Patience::Full, is_cancelled);
    draft = {.path = of_draft->make(of_draft->models()[of_draft->chosen()]).model.string()};
  }
  const std::vector<hub::RemoteModel>& models = stand_ins.models();
  log::info("reading the headers of {} model(s) of {}", models.size(), stand_ins.repository());
  SpeedEstimator estimator(options, assumed);
  QuantSurvey survey;
  for (size_t turn = 0; turn < models.size(); ++turn) {
    const size_t index = (stand_ins.chosen() + turn) % models.size();
    bool is_supported = true;
    const hub::RemoteModel& remote = models[index];
    QuantRow& row = survey.rows.emplace_back();
    row.quant = stand_ins.name_of(remote);
    row.flags = stand_ins.flags_for(remote);
    row.bytes = stand_ins.bytes_of(remote);
    std::optional<log::Silence> silence;
    if (index != stand_ins.chosen()) silence.emplace();
    try {
      const hub::StandIns::Files files = stand_ins.make(remote);
      is_supported =
          std::ranges::count(model::architecture_names(), formats::preview_gguf(files.model).architecture) > 0;
      fill_row(with_stand_ins(options, files), estimator, row);
    } catch (const hub::HubError&) {
      throw;
    } catch (const hub::Cancelled&) {
      throw;
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      row.fault = stand_ins.without_folders(error.what());
      // The other quants would be no different, and each costs a header.
      if (!is_supported && index == stand_ins.chosen()) fail("{}", row.fault);
    }
  }
  const std::string chosen = survey.rows.front().flags;
  std::ranges::sort(survey.rows, {}, [](const QuantRow& row) { return std::tie(row.bytes, row.flags); });
  survey.shown = static_cast<size_t>(std::ranges::find(survey.rows, chosen, &QuantRow::flags) - survey.rows.begin());
  survey.pick = pick_quant(survey.rows);
  const bool is_named = !source.file.empty() || !hub::parse_reference(source.repository).quant.empty();
  if (!is_named && !survey.rows[survey.shown].fault.empty()) survey.shown = survey.pick.value_or(survey.shown);
  return survey;
}

}  // namespace

std::optional<QuantSurvey> survey_quants(const Options& options, const AssumedSpeeds& assumed,
                                         const std::function<bool()>& is_cancelled) {
  const hub::ModelSource& source = options.source;
  if (source.repository.empty() || !source.path.empty() || source.offline || hub::is_variable_on("HF_HUB_OFFLINE"))
    return std::nullopt;
  const bool is_cached = hub::CachedModels(hub::parse_reference(source.repository)).find(source.file).has_value();
  try {
    return survey_with(options, assumed, is_cached ? hub::Patience::Brief : hub::Patience::Full, is_cancelled);
  } catch (const hub::HubError&) {
    if (!is_cached) throw;
    return std::nullopt;
  }
}

}  // namespace tandem::session

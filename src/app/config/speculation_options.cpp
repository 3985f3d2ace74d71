#include <array>

#include "app/config/config.h"
#include "app/config/option_groups.h"
#include "base/text.h"

namespace tandem::config {
namespace {

using Source = session::SpeculationOptions::Source;

/// All of llama.cpp's n-gram methods select Tandem's single one.
void set_sources(Config& config, const Argument& a) {
  constexpr std::array<std::string_view, 12> kNames{"none",        "lookahead",     "draft-simple", "draft",
                                                    "draft-mtp",   "mtp",           "ngram",        "ngram-simple",
                                                    "ngram-map-k", "ngram-map-k4v", "ngram-mod",    "ngram-cache"};
  constexpr std::array kSources{Source::None, Source::Lookahead, Source::Model, Source::Model,
                                Source::Mtp,  Source::Mtp,       Source::Ngram};
  for (const std::string_view name : split(a.text, ',')) {
    if (name == "draft-eagle3")
      fail<UsageError>("{}: EAGLE heads are not supported; use draft-simple, draft-mtp or ngram", a.flag);
    const size_t index = Argument{a.flag, std::string(name)}.choice(kNames);
    config.speculation.named.insert(kSources[std::min(index, kSources.size() - 1)]);
  }
}

speculation::LookaheadShape& lookahead(Config& config) {
  config.speculation.named.insert(Source::Lookahead);
  return config.speculation.settings.lookahead;
}

constexpr Option kSpeculationOptions[] = {
    {"--spec-type", list_of("NAME"), kGenerating,
     "where draft tokens come from: ngram (default), lookahead, draft-simple, draft-mtp or none", set_sources},
    {"--spec-fixed", kSwitch, kGenerating, "verify every draft token, even when that slows decoding",
     [](Config& c, const Argument&) { c.speculation.settings.is_fixed = true; }},
    {"--spec-draft-n-max --draft-max --draft-n --draft", "N", kGenerating,
     "the most tokens in a draft (default: 32, or 16 when fixed)",
     [](Config& c, const Argument& a) { c.speculation.settings.most = a.count(0, 128); }},
    {"--spec-draft-n-min --draft-min --draft-n-min", "N", kGenerating, "drop a draft of fewer tokens (default: 0)",
     [](Config& c, const Argument& a) { c.speculation.settings.least = a.count(0); }},
    {"--spec-draft-p-min --draft-p-min", "P", kGenerating,
     "a draft model stops after a less likely token (default: 0, or 0.75 when fixed)",
     [](Config& c, const Argument& a) { c.speculation.settings.least_confidence = a.real(0, 1); }},
    {"-md --model-draft --spec-draft-model", kPath, kGenerating,
     "a smaller model with the same vocabulary, or a file with the MTP block",
     [](Config& c, const Argument& a) { c.speculation.draft.path = a.text; }},
    {"-hfd -hfrd --hf-repo-draft --spec-draft-hf", "USER/REPO[:QUANT]", kGenerating, "a draft model on Hugging Face",
     [](Config& c, const Argument& a) { c.speculation.draft.repository = a.text; }},
    {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl", "N|auto|all", kGenerating,
     "the draft model's -ngl, on the first GPU (default: auto, all if it is small)",
     [](Config& c, const Argument& a) { c.speculation.gpu_layers = a.layers(); }},
    {"-ctkd --cache-type-k-draft --spec-draft-type-k", "TYPE", kGenerating,
     "the draft model's -ctk (default: the model's)",
     [](Config& c, const Argument& a) {
       c.speculation.key_type = static_cast<ops::KvType>(a.choice(ops::kKvTypeNames));
     }},
    {"-ctvd --cache-type-v-draft --spec-draft-type-v", "TYPE", kGenerating, "the draft model's -ctv",
     [](Config& c, const Argument& a) {
       c.speculation.value_type = static_cast<ops::KvType>(a.choice(ops::kKvTypeNames));
     }},
    {"--lookahead", kSwitch, kGenerating, "lookahead decoding, which --lookahead-w, -n and -g imply",
     [](Config& c, const Argument&) { lookahead(c); }},
    {"--lookahead-w", "W", kGenerating, "the positions in the lookahead window (default: 15)",
     [](Config& c, const Argument& a) { lookahead(c).window = a.count(1, 32); }},
    {"--lookahead-n", "N", kGenerating, "the length of lookahead's n-grams (default: 5)",
     [](Config& c, const Argument& a) { lookahead(c).length = a.count(2, 12); }},
    {"--lookahead-g", "G", kGenerating, "the n-grams that a step may verify (default: 15)",
     [](Config& c, const Argument& a) { lookahead(c).guesses = a.count(1, 32); }},
};

}  // namespace

std::span<const Option> speculation_options() { return kSpeculationOptions; }

}  // namespace tandem::config

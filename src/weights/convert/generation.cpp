#include "weights/convert/generation.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "base/os/file.h"
#include "base/os/text_file.h"
#include "base/sizes.h"

namespace tandem::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxTemplateBytes = 4 * kMiB;

/// A special token may be named in any of four files, which do not always agree. The tokenizer's word comes first.
struct Sources {
  const Config& config;
  const TokenIds& ids;
  Field settings;
  Field token_map;
  Field generation;

  /// Every id given for `role` ("bos", "eos"...), the best first. Ids outside the vocabulary, such as -1, mean none.
  std::vector<uint32_t> ids_for(const std::string& role) const {
    std::vector<uint32_t> found;
    const auto add = [&](int64_t id) {
      if (id < 0 || static_cast<uint64_t>(id) >= ids.size || std::ranges::count(found, id) > 0) return;
      found.push_back(static_cast<uint32_t>(id));
    };
    if (const Field token = settings[role + "_token"].or_else(token_map[role + "_token"])) {
      const auto named = ids.by_text.find((token.is_object() ? token["content"] : token).string());
      if (named != ids.by_text.end()) add(named->second);
    }
    const Field numbers = generation[role + "_token_id"].or_else(config[role + "_token_id"]);
    for (const Field& id : numbers.is_array() ? numbers.items() : std::vector{numbers}) {
      add(id.integer_or(-1, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()));
    }
    return found;
  }

  std::optional<uint32_t> id_for(const std::string& role) const {
    const std::vector<uint32_t> found = ids_for(role);
    return found.empty() ? std::nullopt : std::optional(found.front());
  }
};

void add_special_tokens(const Sources& sources, formats::Metadata& metadata) {
  const auto set_id = [&](const std::string& name, std::optional<uint32_t> id) {
    if (id) metadata.set("tokenizer.ggml." + name + "_token_id", *id);
  };
  const TokenIds& ids = sources.ids;
  const std::optional<uint32_t> bos = ids.added_first ? ids.added_first : sources.id_for("bos");
  set_id("bos", bos);
  set_id("unknown", ids.unknown ? ids.unknown : sources.id_for("unk"));
  set_id("padding", sources.id_for("pad"));

  std::vector<uint32_t> ends = sources.ids_for("eos");
  if (ids.added_last) {
    std::erase(ends, *ids.added_last);
    ends.insert(ends.begin(), *ids.added_last);
  }
  // GGUF has three keys for tokens that end a generation, and no list.
  constexpr std::array kEndKeys{"eos", "eot", "eom"};
  for (size_t i = 0; i < std::min(ends.size(), kEndKeys.size()); ++i) set_id(kEndKeys.at(i), ends[i]);
  if (ends.size() > kEndKeys.size()) metadata.set("tandem.tokenizer.end_token_ids", ends);

  metadata.set("tokenizer.ggml.add_bos_token",
               ids.added_first || (bos && sources.settings["add_bos_token"].boolean_or(false)));
  metadata.set("tokenizer.ggml.add_eos_token",
               ids.added_last || (!ends.empty() && sources.settings["add_eos_token"].boolean_or(false)));
}

void add_chat_templates(const fs::path& folder, const Field& settings, formats::Metadata& metadata) {
  const std::string key = "tokenizer.chat_template";
  std::error_code error;
  if (fs::is_regular_file(folder / "chat_template.jinja", error)) {
    metadata.set(key, read_text_file(folder / "chat_template.jinja", kMaxTemplateBytes));
    return;
  }
  Field templates = settings["chat_template"];
  if (!templates) templates = Field::read_if_present(folder / "chat_template.json")["chat_template"];
  if (!templates.is_array()) {
    if (templates) metadata.set(key, templates.string());
    return;
  }
  std::vector<std::string> names;
  for (const Field& entry : templates.items()) {
    const std::string name(entry["name"].string());
    metadata.set(name == "default" ? key : std::string(key).append(".").append(name), entry["template"].string());
    if (name != "default") names.push_back(name);
  }
  if (!names.empty()) metadata.set("tokenizer.chat_templates", std::move(names));
}

void add_sampling_defaults(const Field& generation, formats::Metadata& metadata) {
  const auto copy = [&](std::string_view source, const std::string& key, double max) {
    const Field value = generation[source];
    if (value) metadata.set("general.sampling." + key, static_cast<float>(value.real(0, max)));
  };
  copy("temperature", "temp", 100);
  copy("top_p", "top_p", 1);
  copy("min_p", "min_p", 1);
  copy("repetition_penalty", "penalty_repeat", 100);
  if (const Field top_k = generation["top_k"]) {
    // Both -1 and 0 mean no limit.
    const auto count = static_cast<int32_t>(top_k.integer(-1, std::numeric_limits<int32_t>::max()));
    metadata.set("general.sampling.top_k", std::max(count, 0));
  }
}

}  // namespace

void add_generation_settings(const fs::path& folder, const Config& config, const TokenIds& ids,
                             formats::Metadata& metadata) {
  const Sources sources{config, ids, Field::read_if_present(folder / "tokenizer_config.json"),
                        Field::read_if_present(folder / "special_tokens_map.json"),
                        Field::read_if_present(folder / "generation_config.json")};
  add_special_tokens(sources, metadata);
  add_chat_templates(folder, sources.settings, metadata);
  add_sampling_defaults(sources.generation, metadata);
}

}  // namespace tandem::convert

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/pooling.h"
#include "text/sampling/settings.h"

namespace tandem::server {

/// Who may use the server.
struct Access {
  std::vector<std::string> api_keys;
  std::vector<std::string> admin_keys;    ///< Further keys, which see every key's requests in the monitoring routes.
  bool shares_cache = false;              ///< All keys use the default cache namespace.
  std::vector<std::string> cors_origins;  ///< Such as "https://example.org", or "*" for every site.

  bool needs_key() const { return !api_keys.empty() || !admin_keys.empty(); }
};

struct Options {
  std::string model_id;
  std::vector<std::string> aliases;
  std::string model_path;
  std::string version;

  size_t longest_reply = SIZE_MAX;
  std::vector<std::string> stop_strings;   ///< Besides a request's own.
  std::optional<engine::Pooling> pooling;  ///< Empty: no embeddings are served.

  // Defaults, for what a request leaves out.
  sampling::Settings sampling;
  size_t max_tokens = SIZE_MAX;
  bool ignore_eos = false;
  bool context_shift = false;
  size_t kept_tokens = 0;
  bool cache_prompt = true;
  std::string grammar;      ///< GBNF.
  std::string json_schema;  ///< JSON text.

  std::optional<std::string> chat_template;  ///< Jinja text or "chatml". Empty: the model's own.
  std::string template_kwargs;               ///< A JSON object's text, or empty.
  std::optional<bool> thinking;              ///< Empty: left to the template.
  std::optional<size_t> thinking_budget;
  std::string thinking_effort;
  std::optional<std::string> system_prompt;
  std::string reasoning_format = "auto";

  Access access;
  std::string prefix;  ///< Of every path.
  bool web_page = true;
  bool metrics = false;
  bool slots = true;
};

}  // namespace tandem::server

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tandem::config {

struct ChatConfig {
  std::optional<std::string> template_source;  ///< Jinja text or "chatml". Empty: the model's own.
  std::string template_kwargs;                 ///< JSON text, or empty.
  std::optional<bool> thinking;                ///< Empty: left to the template.
  std::optional<size_t> thinking_budget;
  std::string thinking_effort;
  std::string reasoning_format = "auto";
};

struct CacheConfig {
  std::optional<uint64_t> memory_bytes;  ///< Empty: fitted, as is the next.
  std::optional<size_t> checkpoints;
  std::string folder;
  std::optional<uint64_t> disk_bytes;
};

struct ServerConfig {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  size_t parallel = 16;  ///< Requests that run at once.
  size_t queue_length = 256;
  size_t longest_reply = SIZE_MAX;
  std::optional<size_t> timeout_seconds;
  std::vector<std::string> aliases;
  std::vector<std::string> api_keys;
  std::vector<std::string> admin_keys;
  bool shares_cache = false;
  std::vector<std::string> cors_origins;
  std::string api_prefix;
  bool embeds = false;
  std::string pooling;  ///< "mean", "cls" or "last". Empty: the file's.
  bool web_page = true;
  bool metrics = false;
  bool slots = true;
  bool cache_prompt = true;
  std::string grammar;
  std::string json_schema;
  CacheConfig cache;
  ChatConfig chat;
};

struct CatalogConfig {
  std::string folder, list_file, preset_file;
  size_t most_loaded = SIZE_MAX;
  std::optional<double> idle_seconds;
  bool unloads_idle = true;
  bool is_pinned = false;

  bool names_models() const { return !folder.empty() || !list_file.empty() || !preset_file.empty(); }
};

struct Config;

/// The keys from the flags or, failing those, from llama-server's and LocalAI's environment variables.
std::vector<std::string> api_keys(const Config& config);

}  // namespace tandem::config

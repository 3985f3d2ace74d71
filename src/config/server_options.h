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
  std::vector<std::string> cors_origins;
  bool web_page = true;
  bool metrics = false;
  bool slots = true;
  bool cache_prompt = true;
  std::string grammar;
  std::string json_schema;
  CacheConfig cache;
  ChatConfig chat;
};

/// The keys from the flags or, failing those, from llama-server's environment variables. Its variables for TLS are a
/// UsageError, like the flags.
std::vector<std::string> api_keys(const ServerConfig& server);

}  // namespace tandem::config

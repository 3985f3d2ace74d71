#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace tandem::grammar {

/// Bytes that differ for any two different values. It keeps its own stack, since a schema's depth is yet to be checked.
inline std::string exact_bytes(const Json& root) {
  std::string bytes;
  const auto add_text = [&](const std::string& text) { bytes.append(std::to_string(text.size()) + ':').append(text); };
  for (std::vector<const Json*> pending{&root}; !pending.empty();) {
    const Json& value = *pending.back();
    pending.pop_back();
    bytes += static_cast<char>(value.type());
    if (value.is_string()) {
      add_text(value.get_ref<const std::string&>());
    } else if (value.is_structured()) {
      add_text(std::to_string(value.size()));
      for (auto item = value.begin(); item != value.end(); ++item) {
        if (value.is_object()) add_text(item.key());
        pending.push_back(&*item);
      }
    } else {
      add_text(value.dump());
    }
  }
  return bytes;
}

/// Returns what this thread made for `key` if that is still in use, and otherwise the result of `make()`. One thread
/// prepares all choices of a request, so they share what is built from its grammar, and nothing outlives them.
template <class Value, class Key, class Make>
std::shared_ptr<Value> share_or_make(const Key& key, const Make& make) {
  thread_local std::vector<std::pair<Key, std::weak_ptr<Value>>> made;
  std::erase_if(made, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& entry : made) {
    if (entry.first != key) continue;
    if (std::shared_ptr<Value> value = entry.second.lock()) return value;
  }
  std::shared_ptr<Value> value = make();
  made.emplace_back(key, value);
  return value;
}

}  // namespace tandem::grammar

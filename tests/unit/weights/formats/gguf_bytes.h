#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Builds GGUF files piece by piece, without the writer and its checks.
namespace tandem::test {

template <class... Numbers>
std::string raw(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

inline std::string counted(std::string_view text) { return raw(uint64_t{text.size()}).append(text); }

inline std::string key(std::string_view name, uint32_t type, std::string_view value) {
  return counted(name).append(raw(type)).append(value);
}

inline std::string tensor(std::string_view name, const std::vector<uint64_t>& dims, uint32_t type = 0,
                          uint64_t offset = 0) {
  std::string bytes = counted(name) + raw(static_cast<uint32_t>(dims.size()));
  for (const uint64_t dim : dims) bytes += raw(dim);
  return bytes + raw(type, offset);
}

struct GgufBytes {
  std::vector<std::string> keys;
  std::vector<std::string> tensors;
  std::string data;
  uint32_t version = 3;
  size_t alignment = 32;

  std::string header() const {
    std::string bytes = "GGUF" + raw(version, uint64_t{tensors.size()}, uint64_t{keys.size()});
    for (const std::string& part : keys) bytes += part;
    for (const std::string& part : tensors) bytes += part;
    return bytes;
  }

  std::string whole() const {
    std::string bytes = header();
    bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
    return bytes + data;
  }
};

}  // namespace tandem::test

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace tandem {

/// Zeroed, page-aligned memory that costs nothing until it is touched.
class Region {
 public:
  Region() = default;
  /// `purpose` names the memory in the Error for a refusal.
  Region(uint64_t bytes, std::string_view purpose);
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  std::byte* data() const { return data_; }
  uint64_t size() const { return size_; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  /// Locks the region in RAM, out of swap. Returns the reason if the system refuses.
  [[nodiscard]] std::error_code lock() const;

 private:
  std::byte* data_ = nullptr;
  uint64_t size_ = 0;
};

/// The bytes that this process could use without swapping, within its control groups' limits.
uint64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace tandem

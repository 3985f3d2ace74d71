#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tandem::hub {

/// Hashes bytes as they arrive.
class Hasher {
 public:
  static Hasher sha256();

  /// The SHA-1 by which git names a file of `size` bytes.
  static Hasher git_blob(uint64_t size);

  void add(std::string_view bytes);

  /// In lower-case hexadecimal. No more can be added.
  std::string finish();

 private:
  explicit Hasher(const char* algorithm);

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// Sixteen hexadecimal digits that stand for `text` in a folder's name.
std::string short_digest(std::string_view text);

}  // namespace tandem::hub

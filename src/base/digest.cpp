#include "base/digest.h"

#include <algorithm>

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/error.h"

namespace tandem {

Hasher::Hasher(const char* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(algorithm), nullptr) != 1) {
    fail("OpenSSL does not offer {}; check its configuration", algorithm);
  }
}

void Hasher::add(std::span<const std::byte> bytes) {
  TANDEM_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::vector<uint8_t> Hasher::finish() {
  std::vector<uint8_t> digest(static_cast<size_t>(EVP_MD_CTX_size(context_.get())));
  TANDEM_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return digest;
}

Sha256 sha256(std::initializer_list<std::span<const std::byte>> parts) {
  Hasher hasher;
  for (const std::span<const std::byte> part : parts) hasher.add(part);
  Sha256 digest{};
  std::copy_n(hasher.finish().begin(), digest.size(), digest.begin());
  return digest;
}

bool is_same_secret(std::string_view first, std::string_view second) {
  return CRYPTO_memcmp(sha256(first).data(), sha256(second).data(), sizeof(Sha256)) == 0;
}

std::string to_hex(std::span<const uint8_t> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::string to_base64(std::span<const std::byte> bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

}  // namespace tandem

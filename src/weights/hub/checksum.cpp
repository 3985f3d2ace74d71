#include "weights/hub/checksum.h"

#include <array>

#include <openssl/evp.h>

#include "base/error.h"

namespace tandem::hub {

Hasher::Hasher(const char* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(algorithm), nullptr) != 1) {
    fail("OpenSSL does not offer {}, which downloads are checked with; check its configuration", algorithm);
  }
}

Hasher Hasher::sha256() { return Hasher("SHA256"); }

Hasher Hasher::git_blob(uint64_t size) {
  Hasher hasher("SHA1");
  hasher.add(fmt::format("blob {}", size) + '\0');
  return hasher;
}

void Hasher::add(std::string_view bytes) {
  TANDEM_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  TANDEM_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), &length) == 1);
  std::string text;
  for (unsigned i = 0; i < length; ++i) text += fmt::format("{:02x}", digest.at(i));
  return text;
}

std::string short_digest(std::string_view text) {
  Hasher hasher = Hasher::sha256();
  hasher.add(text);
  return hasher.finish().substr(0, 16);
}

}  // namespace tandem::hub

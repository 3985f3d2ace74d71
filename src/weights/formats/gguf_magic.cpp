#include "weights/formats/gguf_magic.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "base/text.h"
#include "weights/formats/gguf_layout.h"

namespace tandem::formats {
namespace {

using namespace std::string_view_literals;

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::string_view without_leading_space(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// What a file that begins with `start` is, and what to do about it.
std::string diagnose_start(std::string_view start) {
  if (start.starts_with(kGgufMagic)) return "it is a GGUF file, which needs no conversion; name the file itself";
  // First, because the length that opens a safetensors file can look like any other signature.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) {
    return "it is a safetensors file; name the folder that holds it and config.json, or use `tandem convert`";
  }
  if (starts_with_any(start, {"lmgg", "fmgg", "tjgg", "algg"})) {
    return "it is in the old GGML format; download a GGUF version of the model";
  }
  if (start.starts_with("PK\3\4")) {
    return "it is a zip archive or a PyTorch checkpoint; unpack it, or download a GGUF or safetensors version of the "
           "model";
  }
  if (starts_with_any(start, {"\x80\2", "\x80\3", "\x80\4", "\x80\5"})) {
    return "it is a pickled PyTorch checkpoint; download a GGUF or safetensors version of the model";
  }
  if (starts_with_any(start, {"\x1F\x8B", "\x28\xB5\x2F\xFD", "\xFD\x37zXZ"}))
    return "it is compressed; unpack it first";
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "it starts with zeros, as a download that has not finished can; resume or repeat the download";
  }
  const std::string_view text = without_leading_space(start);
  if (text.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; run `git lfs pull` in its repository, or download the file itself";
  }
  const std::string lower = to_lower(text);
  if (starts_with_any(lower, {"<!doctype html", "<head", "<body", "<!--"}) ||
      (text.starts_with('<') && lower.find("<html") != std::string::npos)) {
    return "it is an HTML page; download the file itself (on Hugging Face, from /resolve/ and not /blob/), logged in "
           "if the model needs it";
  }
  if (starts_with_any(text, {"{", "[{", "<?xml"})) {
    return fmt::format(
        "it is {}, perhaps a server's error message ({}); check the address and your access to it, and download it "
        "again",
        text.starts_with('<') ? "XML" : "JSON", quote(text));
  }
  return fmt::format("it starts with {}; check the path, or download it again", quote(start.substr(0, 40)));
}

std::string read_start(const InputFile& file) {
  std::string start(std::min<uint64_t>(file.size(), 512), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start;
}

}  // namespace

std::string diagnose(const InputFile& file) { return diagnose_start(read_start(file)); }

void require_gguf_magic(const InputFile& file) {
  if (file.size() == 0) fail("{} is empty: all of it is missing; repeat the download", file.path().string());
  const std::string start = read_start(file);
  if (start.starts_with(kGgufMagic) || kGgufMagic.starts_with(start)) return;
  fail("{} is not a GGUF file: {}", file.path().string(), diagnose_start(start));
}

}  // namespace tandem::formats

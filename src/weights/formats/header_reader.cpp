#include "weights/formats/header_reader.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace tandem::formats {

void fail_damaged(const InputFile& file, std::string_view problem) {
  fail("{} is damaged: {}; download or convert it again", file.path().string(), problem);
}

std::string format_exact_bytes(uint64_t bytes) {
  return bytes < kKiB ? format_bytes(bytes) : fmt::format("{} ({} bytes)", format_bytes(bytes), bytes);
}

void HeaderReader::expect(uint64_t count, uint64_t item_bytes, std::string_view items) const {
  const uint64_t bytes = checked_multiply(count, item_bytes).value_or(UINT64_MAX);
  if (bytes > kLargestHeader - position_) {
    fail_damaged(file_, fmt::format("at byte {} it declares {} {}, more than a header of up to {} can hold", position_,
                                    count, items, format_bytes(kLargestHeader)));
  }
  if (position_ + bytes > file_.size()) {
    fail(
        "{} is truncated: it ends inside its header, after {}, and is missing at least {}; resume or repeat the "
        "download",
        file_.path().string(), format_bytes(file_.size()), format_exact_bytes(position_ + bytes - file_.size()));
  }
}

void HeaderReader::read(std::span<std::byte> out) {
  constexpr uint64_t kBufferBytes = 64 * kKiB;
  expect(out.size(), 1, "bytes");
  while (!out.empty()) {
    if (unread_.empty()) {
      buffer_.resize(std::min(kBufferBytes, file_.size() - position_));
      file_.read(position_, buffer_);
      unread_ = buffer_;
    }
    const size_t count = std::min(out.size(), unread_.size());
    std::memcpy(out.data(), unread_.data(), count);
    out = out.subspan(count);
    unread_ = unread_.subspan(count);
    position_ += count;
  }
}

std::string HeaderReader::read_string(uint64_t longest) {
  const auto length = read_number<uint64_t>();
  if (length > longest) {
    fail_damaged(file_, fmt::format("at byte {} it declares a string of {} bytes, where the limit is {}", position_,
                                    length, longest));
  }
  expect(length, 1, "bytes of text");
  std::string text(length, '\0');
  read(std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace tandem::formats

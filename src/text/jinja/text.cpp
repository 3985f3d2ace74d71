#include "text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

/// A buffer of bytes and their literal marks, filled outwards from a starting point. Written bytes never move.
class Buffer {
 public:
  Buffer(size_t capacity, size_t start)
      : memory_(Metered<char>().allocate(2 * capacity)), capacity_(capacity), begin_(start), end_(start) {}
  Buffer(Buffer&& other) noexcept
      : memory_(std::exchange(other.memory_, nullptr)),
        capacity_(other.capacity_),
        begin_(other.begin_),
        end_(other.end_) {}
  ~Buffer() {
    if (memory_ != nullptr) Metered<char>().deallocate(memory_, 2 * capacity_);
  }

  Piece contents() const { return {{memory_ + begin_, end_ - begin_}, memory_ + capacity_ + begin_}; }
  size_t room_after() const { return capacity_ - end_; }

  bool can_append(const Piece& to, size_t size) const {
    return to.bytes().data() + to.size() == memory_ + end_ && size <= room_after();
  }
  bool can_prepend(const Piece& to, size_t size) const {
    return to.bytes().data() == memory_ + begin_ && size <= begin_;
  }

  void append(const Piece& piece) {
    piece.copy_to(memory_ + end_, memory_ + capacity_ + end_);
    end_ += piece.size();
  }
  void prepend(const Piece& piece) {
    piece.copy_to(memory_ + begin_ - piece.size(), memory_ + capacity_ + begin_ - piece.size());
    begin_ -= piece.size();
  }

 private:
  char* memory_;
  size_t capacity_;
  size_t begin_;
  size_t end_;
};

}  // namespace

bool Piece::any_literal() const {
  Heap::scan(size());
  return marks_ != nullptr ? std::memchr(marks_, 1, size()) != nullptr : literal_ && !empty();
}

Piece Piece::sub(size_t offset, size_t count) const {
  Piece part = *this;
  part.bytes_ = bytes_.substr(offset, count);
  if (marks_ != nullptr) part.marks_ += offset;
  return part;
}

void Piece::copy_to(char* bytes, char* marks) const {
  if (empty()) return;
  Heap::scan(size());
  std::memcpy(bytes, bytes_.data(), size());
  if (marks_ != nullptr) {
    std::memcpy(marks, marks_, size());
  } else {
    std::memset(marks, literal_ ? 1 : 0, size());
  }
}

Text Text::copy(Piece piece) { return (TextBuilder() << piece).text(); }

Text Text::sub(size_t offset, size_t count) const {
  Text part(piece_.sub(offset, count), buffer_);
  part.markup_ = markup_;
  return part;
}

Text Text::with_markup(bool markup) const {
  Text result = *this;
  result.markup_ = markup;
  return result;
}

size_t Text::length() const {
  if (length_ == kNowhere) {
    Heap::scan(size());
    length_ = size() - std::ranges::count_if(bytes(), is_continuation);
  }
  return length_;
}

size_t Text::offset_of(size_t index) const {
  if (index == 0) return 0;
  if (index >= length()) return size();
  if (length() == size()) return index;
  if (index < last_index_ / 2) {
    last_index_ = last_offset_ = 0;
  } else if (index > last_index_ + (length() - last_index_) / 2) {
    last_index_ = length();
    last_offset_ = size();
  }
  const size_t start = last_offset_;
  for (; last_index_ < index && last_offset_ < size(); ++last_index_) {
    last_offset_ += character_at(bytes(), last_offset_).length;
  }
  for (; last_index_ > index && last_offset_ > 0; --last_index_) {
    last_offset_ -= character_before(bytes(), last_offset_).length;
  }
  Heap::scan(std::max(start, last_offset_) - std::min(start, last_offset_));
  return last_offset_;
}

Text operator+(const Text& left, const Text& right) {
  if (left.empty() || right.empty()) return (left.empty() ? right : left).with_markup(false);
  const size_t size = left.size() + right.size();
  const bool left_longer = left.size() >= right.size();
  const Text& longer = left_longer ? left : right;
  Buffer* shared = longer.buffer_ ? &longer.buffer_.as<Buffer>() : nullptr;
  Text sum;
  if (shared != nullptr && left_longer && shared->can_append(left.piece_, right.size())) {
    shared->append(right.piece_);
    sum = Text(shared->contents().sub(shared->contents().size() - size), longer.buffer_);
  } else if (shared != nullptr && !left_longer && shared->can_prepend(right.piece_, left.size())) {
    shared->prepend(left.piece_);
    sum = Text(shared->contents().sub(0, size), longer.buffer_);
  } else {
    const size_t spare = size / 4 + 8;
    Buffer buffer(size + 2 * spare, spare);
    buffer.append(left.piece_);
    buffer.append(right.piece_);
    sum.piece_ = buffer.contents();
    sum.buffer_ = Handle::make(std::move(buffer));
  }
  if (longer.length_ != kNowhere) sum.length_ = left.length() + right.length();
  return sum;
}

TextBuilder& TextBuilder::operator<<(const Piece& piece) {
  if (piece.empty()) return *this;
  if (!buffer_ || buffer_.as<Buffer>().room_after() < piece.size()) {
    const Piece written = buffer_ ? buffer_.as<Buffer>().contents() : Piece();
    const size_t needed = written.size() + piece.size();
    if (needed > limit_) {
      fail("the output is longer than {}; shorten the conversation or correct the template", format_bytes(limit_));
    }
    Buffer larger(std::min<uint64_t>(limit_, needed + written.size() / 2 + 32), 0);
    larger.append(written);
    buffer_ = Handle::make(std::move(larger));
  }
  buffer_.as<Buffer>().append(piece);
  return *this;
}

void TextBuilder::repeat(const Piece& piece, int64_t count) {
  if (piece.empty() || count < 1) return;
  Heap::require(count, 2 * piece.size());
  for (int64_t i = 0; i < count; ++i) *this << piece;
}

Text TextBuilder::text(bool markup) const {
  Text result = buffer_ ? Text(buffer_.as<Buffer>().contents(), buffer_) : Text();
  result.markup_ = markup;
  return result;
}

}  // namespace tandem::jinja

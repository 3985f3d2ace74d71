#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/jinja/heap.h"

namespace tandem::jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

/// A string view whose bytes are each trusted, or literal: derived from users' data, and so never a control token.
class Piece {
 public:
  Piece(const char* trusted = "") : bytes_(trusted) {}
  Piece(std::string_view bytes, bool literal) : bytes_(bytes), literal_(literal) {}
  /// `marks` has a nonzero byte for each literal one.
  Piece(std::string_view bytes, const char* marks) : bytes_(bytes), marks_(marks) {}

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool literal_at(size_t offset) const { return marks_ != nullptr ? marks_[offset] != 0 : literal_; }
  bool any_literal() const;
  Piece sub(size_t offset, size_t count = kNowhere) const;
  void copy_to(char* bytes, char* marks) const;

 private:
  std::string_view bytes_;
  const char* marks_ = nullptr;
  bool literal_ = false;
};

/// Marks as trusted some bytes that do not derive from users' data.
inline Piece trusted(std::string_view bytes) { return {bytes, false}; }

/// An immutable string. Copies and substrings share its bytes.
class Text {
 public:
  Text() = default;
  /// Wraps `piece` without copying, so its bytes must outlive the heap.
  static Text borrow(Piece piece) { return {piece, {}}; }
  static Text copy(Piece piece);

  const Piece& piece() const { return piece_; }
  std::string_view bytes() const { return piece_.bytes(); }
  size_t size() const { return piece_.size(); }
  bool empty() const { return piece_.empty(); }
  Text sub(size_t offset, size_t count = kNowhere) const;

  /// Whether this is Jinja2's Markup, which escapes for HTML whatever plain string is added to it.
  bool markup() const { return markup_; }
  Text with_markup(bool markup) const;

  /// The length in characters.
  size_t length() const;
  /// Where character `index` starts. Quick for an index near the last one asked for.
  size_t offset_of(size_t index) const;

  /// Plain concatenation. It uses the spare room beside either operand, so growing a string costs only what is added.
  friend Text operator+(const Text& left, const Text& right);

 private:
  friend class TextBuilder;
  Text(Piece piece, Handle buffer) : piece_(piece), buffer_(std::move(buffer)) {}

  Piece piece_;
  Handle buffer_;
  bool markup_ = false;
  mutable size_t length_ = kNowhere;
  mutable size_t last_index_ = 0;
  mutable size_t last_offset_ = 0;
};

class TextBuilder {
 public:
  explicit TextBuilder(uint64_t limit = UINT64_MAX) : limit_(limit) {}

  TextBuilder& operator<<(const Piece& piece);
  TextBuilder& operator<<(const Text& text) { return *this << text.piece(); }
  /// Appends `piece` `count` times, which may be zero or negative.
  void repeat(const Piece& piece, int64_t count);
  Text text(bool markup = false) const;

 private:
  Handle buffer_;
  uint64_t limit_;
};

}  // namespace tandem::jinja

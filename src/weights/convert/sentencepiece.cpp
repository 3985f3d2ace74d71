#include "weights/convert/sentencepiece.h"

#include <cmath>
#include <cstring>
#include <string_view>

#include "base/error.h"
#include "base/os/file.h"
#include "base/sizes.h"

namespace tandem::convert {
namespace {

constexpr uint64_t kMaxModelBytes = 64 * kMiB;

/// Steps through the fields of one protocol buffer message.
class Message {
 public:
  struct Field {
    uint64_t number = 0;
    uint64_t integer = 0;
    std::string_view bytes;
  };

  Message(std::string_view bytes, const std::filesystem::path& path) : rest_(bytes), path_(path) {}

  bool done() const { return rest_.empty(); }

  Field next() {
    const uint64_t tag = varint();
    Field field{.number = tag >> 3};
    switch (tag & 7) {
      case 0: field.integer = varint(); break;
      case 1: field.bytes = take(8); break;
      case 2: field.bytes = take(varint()); break;
      case 5: field.bytes = take(4); break;
      default: reject();
    }
    return field;
  }

  [[noreturn]] void reject() const {
    fail("{} is not a complete SentencePiece model; download it again, or remove it", path_.string());
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) reject();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    reject();
  }

  std::string_view rest_;
  const std::filesystem::path& path_;
};

Piece read_piece(Message message) {
  Piece piece;
  while (!message.done()) {
    const Message::Field field = message.next();
    if (field.number == 1) {
      piece.text = field.bytes;
    } else if (field.number == 2) {
      if (field.bytes.size() != sizeof piece.score) message.reject();
      std::memcpy(&piece.score, field.bytes.data(), sizeof piece.score);
    } else if (field.number == 3) {
      if (field.integer < 1 || field.integer > static_cast<uint64_t>(TokenType::Byte)) message.reject();
      piece.type = static_cast<TokenType>(field.integer);
    }
  }
  if (piece.text.empty() || !std::isfinite(piece.score)) message.reject();
  return piece;
}

}  // namespace

std::vector<Piece> read_sentencepiece_model(const std::filesystem::path& path) {
  const std::string bytes = read_file(InputFile(path).path(), kMaxModelBytes);
  Message model(bytes, path);
  std::vector<Piece> pieces;
  while (!model.done()) {
    const Message::Field field = model.next();
    if (field.number == 1) pieces.push_back(read_piece({field.bytes, path}));
  }
  if (pieces.empty()) model.reject();
  return pieces;
}

}  // namespace tandem::convert

#include <array>
#include <bit>

#include "base/log.h"
#include "base/text.h"
#include "text/tokenizer/encoder.h"
#include "text/tokenizer/merger.h"

namespace tandem::tokenizer {
namespace {

constexpr std::string_view kMergesKey = "tokenizer.ggml.merges";

/// GPT-2 spells each byte as a visible character: Latin-1's own where that is visible, else the next from U+0100.
struct Alphabet {
  std::array<uint16_t, 256> code_of_byte{};
  std::array<int16_t, 256 + 68> byte_of_code{};  ///< -1 where there is none.

  constexpr Alphabet() {
    byte_of_code.fill(-1);
    uint16_t spare = 256;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = visible ? byte : spare++;
      byte_of_code[code_of_byte[byte]] = byte;
    }
  }
};
constexpr Alphabet kAlphabet;

void append_spelling(char byte, std::string& out) {
  const unsigned code = kAlphabet.code_of_byte[static_cast<uint8_t>(byte)];
  if (code >= 0x80) out += static_cast<char>(0xC0U | code >> 6U);
  out += static_cast<char>(code >= 0x80 ? 0x80U | (code & 0x3FU) : code);
}

/// Merges by their pair of tokens, with open addressing.
class MergeTable {
 public:
  explicit MergeTable(size_t count = 0) : slots_(std::bit_ceil(count + count / 2 + 1)) {}

  Merge find(Token left, Token right) const { return slots_[slot_of(left, right)].merge; }

  /// The first merge of a pair stands.
  void add(Token left, Token right, Merge merge) {
    Slot& slot = slots_[slot_of(left, right)];
    if (slot.left == kNoToken) slot = {left, right, merge};
  }

 private:
  struct Slot {
    Token left = kNoToken;
    Token right = kNoToken;
    Merge merge;
  };

  size_t slot_of(Token left, Token right) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = ((left * 0x9E3779B97F4A7C15 + right) * 0xBF58476D1CE4E5B9 >> 32U) & mask;
    while (slots_[slot].left != kNoToken && (slots_[slot].left != left || slots_[slot].right != right)) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  std::vector<Slot> slots_;
};

MergeTable read_merges(const formats::Metadata& metadata, const Vocabulary& vocabulary) {
  const auto* lines = metadata.strings(kMergesKey);
  if (lines == nullptr) metadata.reject(kMergesKey, "is missing");
  MergeTable table(lines->size());
  size_t unusable = 0;
  std::string joined;
  for (size_t rank = 0; rank < lines->size(); ++rank) {
    const std::string_view line = (*lines)[rank];
    const size_t space = line.find(' ', 1);
    if (space == std::string_view::npos || space + 1 == line.size()) {
      metadata.reject(kMergesKey, fmt::format("has {} as entry {}, not two tokens and a space", quote(line), rank));
    }
    const std::string_view left = line.substr(0, space);
    const std::string_view right = line.substr(space + 1);
    const std::array tokens{vocabulary.find(left), vocabulary.find(right),
                            vocabulary.find(joined.assign(left).append(right))};
    if (std::ranges::count(tokens, kNoToken) > 0) {
      ++unusable;
    } else if (vocabulary.is_text(tokens[2])) {
      table.add(tokens[0], tokens[1], {static_cast<uint32_t>(rank), tokens[2]});
    }
  }
  if (unusable > 0) {
    log::warn("{}: ignoring {} of {}, which name tokens that the vocabulary lacks; convert the model again",
              metadata.source(), unusable, kMergesKey);
  }
  return table;
}

class ByteBpe final : public Encoder {
 public:
  ByteBpe(const formats::Metadata& metadata, const Vocabulary& vocabulary, Pretokenizer pretokenizer)
      : vocabulary_(vocabulary), pretokenizer_(pretokenizer), merges_(read_merges(metadata, vocabulary)) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      std::string spelling;
      append_spelling(static_cast<char>(byte), spelling);
      byte_tokens_[byte] = vocabulary.find_text(spelling);
    }
  }

  void encode(std::string_view text, std::vector<Token>& out) const override {
    Merger merger;
    std::string spelling;
    while (!text.empty()) {
      const std::string_view word = text.substr(0, first_word_length(text, pretokenizer_.pattern));
      text.remove_prefix(word.size());
      const Token whole = pretokenizer_.whole_words ? find_word(word, spelling) : kNoToken;
      if (whole != kNoToken) {
        out.push_back(whole);
      } else {
        merge_word(word, merger, out);
      }
    }
  }

  void decode(std::string_view spelling, std::string& out) const override {
    while (!spelling.empty()) {
      const auto [code, length] = decode_utf8(spelling);
      // ASCII stands for itself, and so does anything outside the alphabet.
      const bool mapped = length == 2 && code < kAlphabet.byte_of_code.size() && kAlphabet.byte_of_code[code] >= 0;
      out += mapped ? static_cast<char>(kAlphabet.byte_of_code[code]) : spelling[0];
      spelling.remove_prefix(mapped ? 2 : 1);
    }
  }

 private:
  Token find_word(std::string_view word, std::string& spelling) const {
    spelling.clear();
    for (const char byte : word) append_spelling(byte, spelling);
    const Token token = vocabulary_.find(spelling);
    // Special tokens are not spelt in the alphabet, so a match with one is a coincidence.
    return token != kNoToken && vocabulary_.type(token) == TokenType::Normal ? token : kNoToken;
  }

  void merge_word(std::string_view word, Merger& merger, std::vector<Token>& out) const {
    merger.clear();
    for (uint32_t offset = 0; offset < word.size(); ++offset) {
      // A byte with no token is dropped before merging, as Hugging Face's tokenizers drop it.
      const Token token = byte_tokens_[static_cast<uint8_t>(word[offset])];
      if (token != kNoToken) merger.push_back({token, offset, offset + 1});
    }
    merger.run([&](const Symbol& left, const Symbol& right) { return merges_.find(left.token, right.token); },
               [&](const Symbol& symbol) { out.push_back(symbol.token); });
  }

  const Vocabulary& vocabulary_;
  Pretokenizer pretokenizer_;
  MergeTable merges_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Encoder> make_byte_bpe(const formats::Metadata& metadata, const Vocabulary& vocabulary,
                                       Pretokenizer pretokenizer) {
  return std::make_unique<ByteBpe>(metadata, vocabulary, pretokenizer);
}

}  // namespace tandem::tokenizer

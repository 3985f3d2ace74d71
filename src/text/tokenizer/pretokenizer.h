#pragma once

#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_splitter.h"

namespace tandem::tokenizer {

/// What a name in tokenizer.ggml.pre stands for.
struct Pretokenizer {
  Pattern pattern;
  bool nfc = false;          ///< The model's own tokenizer normalises, which GGUF does not record.
  bool whole_words = false;  ///< A word that is itself a token is not built by merges.
  bool adds_bos = false;     ///< Unless the file says otherwise.
};

/// An unknown name is an Error. Without a name, it guesses from the architecture and the vocabulary, and warns.
Pretokenizer choose_pretokenizer(const formats::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace tandem::tokenizer

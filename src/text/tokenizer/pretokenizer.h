#pragma once

#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_splitter.h"

namespace tandem::tokenizer {

/// The pre-tokenizer settings that a name in tokenizer.ggml.pre selects.
struct Pretokenizer {
  Pattern pattern;
  bool nfc = false;          ///< The model's own tokenizer normalises, which GGUF does not record.
  bool whole_words = false;  ///< A word that is itself a token is not built by merges.
  bool adds_bos = false;     ///< Unless the file says otherwise.
};

/// Looks up the file's pre-tokenizer; an unknown name is an Error. If it names none, guesses one and warns.
Pretokenizer choose_pretokenizer(const formats::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace tandem::tokenizer

#pragma once

#include <string>
#include <string_view>

#include "text/chat/reply/json_scanner.h"
#include "text/chat/reply/parameter_types.h"

namespace tandem::chat {

/// Turns the text of an XML parameter into JSON of a type that its schema allows, or else into a string. It holds the
/// text back only while the type is in doubt.
class ValueWriter {
 public:
  explicit ValueWriter(Types types);

  void add(std::string_view text, std::string& out);

  /// Writes the rest of the value. Returns false if a long value that was streamed as JSON turned out not to be.
  bool finish(std::string& out);

 private:
  enum class Mode { Undecided, Held, String, Container };

  void decide(std::string& out);
  bool may_be_container() const;
  void scan(std::string& out);

  Types types_;
  Mode mode_;
  Input text_;
  JsonScanner scanner_;
  Status status_ = Status::More;
  bool quote_written_ = false;
};

}  // namespace tandem::chat

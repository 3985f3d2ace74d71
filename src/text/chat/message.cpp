#include "text/chat/message.h"

#include <fmt/format.h>

namespace tandem::chat {

std::string placeholder_for(const Part& media) {
  return fmt::format("[{} omitted: this model reads only text]", media.text.empty() ? "attachment" : media.text);
}

std::string Message::text() const {
  if (const auto* whole = std::get_if<std::string>(&content)) return *whole;
  std::string joined;
  if (const auto* parts = std::get_if<std::vector<Part>>(&content)) {
    for (const Part& part : *parts) {
      if (&part != parts->data()) joined += '\n';
      joined += part.kind == Part::Kind::Text ? part.text : placeholder_for(part);
    }
  }
  return joined;
}

}  // namespace tandem::chat

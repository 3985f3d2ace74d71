#include "text/chat/formats/reply_format.h"

#include <algorithm>

#include "text/chat/formats/llama3.h"
#include "text/chat/formats/qwen_json.h"
#include "text/chat/formats/qwen_xml.h"

namespace tandem::chat {

const ReplyFormat& find_reply_format(std::string_view rendered_call) {
  static constexpr const ReplyFormat* kFormats[] = {&kLlama3, &kQwenXml, &kQwenJson};
  return **std::ranges::find_if(kFormats, [&](const ReplyFormat* format) {
    return rendered_call.find(format->signature) != std::string_view::npos;
  });
}

}  // namespace tandem::chat

#pragma once

#include <memory>
#include <string_view>

#include "text/chat/events.h"
#include "text/chat/reply/input.h"

namespace tandem::chat {

struct ReplySyntax;
struct Tool;

/// Reads what may be one call, between its <tool_call> tags if it has them.
class CallReader {
 public:
  enum class Status {
    More,    ///< Never once the input has ended.
    Done,    ///< The events have ended with CallEnd.
    Failed,  ///< If there was no CallStart, this is no call. Otherwise it is beyond repair, and has had no CallEnd.
  };

  virtual ~CallReader() = default;
  virtual Status read(Input& input, Events& events) = 0;
};

// A call that is not `tagged` must name a declared tool. `syntax` must outlive the reader.

/// For input at the opening brace of {"name": ..., "arguments": ...}.
std::unique_ptr<CallReader> json_call_reader(const ReplySyntax& syntax, bool tagged);

/// For input at <function=NAME>.
std::unique_ptr<CallReader> xml_call_reader(const ReplySyntax& syntax, bool tagged);

/// Null if no tool has that name.
const Tool* find_tool(const ReplySyntax& syntax, std::string_view name);

}  // namespace tandem::chat

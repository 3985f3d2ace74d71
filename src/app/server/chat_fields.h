#pragma once

#include "app/server/call.h"
#include "session/session.h"
#include "text/chat/conversation.h"

/// The parts of a conversation that the APIs spell alike. Each takes every API's spelling.
namespace tandem::server {

/// A conversation with no messages or tools: thinking, the output format and the template's variables, over the
/// server's defaults.
chat::Conversation read_conversation_settings(const session::Session& session, const Field& body);

/// Adds --system-prompt, unless the conversation has a system message.
chat::Conversation with_system_prompt(const session::Session& session, chat::Conversation conversation);

chat::OutputFormat read_output_format(const session::Session& session, const Field& body);

/// "auto", "none", "required" or "any", or an object of such a type, or one that names a tool.
chat::ToolChoice read_tool_choice(const Field& field);

chat::Part read_part(const Field& part);
/// Null, a string or a list of parts, as it came.
chat::Content read_content(const Field& field);
/// One string, unless there are media. A client may then switch between a string and a list at no cost to the cache.
chat::Content simplified(chat::Content content);

/// From an object with a name and a description. `schema` holds the parameters.
chat::Tool read_tool(const Field& field, const Field& schema);
void warn_of_skipped_tool(Call& call, std::string_view type);

/// A call's arguments as JSON text, whether they came as text or as a value.
std::string read_arguments(const Field& field);

}  // namespace tandem::server

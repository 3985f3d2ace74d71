#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/chat/reply/reply_syntax.h"

namespace tandem::chat {

/// Watches unconstrained output for the point at which a lazy grammar starts to apply.
class Trigger {
 public:
  virtual ~Trigger() = default;

  /// If `piece` would set the trigger off, the text that the grammar must then have read.
  virtual std::optional<std::string> try_piece(std::string_view piece) const = 0;
  /// Moves past output that the grammar does not bind, or that sets the trigger off.
  virtual void feed(std::string_view piece) = 0;
  /// The text that the grammar must have read if it is made to apply now, where that is possible.
  virtual std::optional<std::string> start_early() const { return std::nullopt; }
  /// Called when the grammar's text is complete. Returns whether output is free again, until the next trigger.
  virtual bool rearm() { return false; }
};

/// Goes off once, at the first match. A malformed pattern is an Error.
std::unique_ptr<Trigger> text_trigger(std::span<const GrammarTrigger> triggers);

/// Goes off at the body of each tool call, for the grammar that call_body_grammar() gives.
std::unique_ptr<Trigger> call_trigger(const ReplySyntax& syntax);

/// One call without its call tags, in any of the format's notations. Only strict tools are held to their schemas.
grammar::Grammar call_body_grammar(const ReplySyntax& syntax);

}  // namespace tandem::chat

#pragma once

#include "text/jinja/arguments.h"

namespace tandem::jinja {

/// The variable `loop`. It reads ahead only when asked to, since a loop's filter may depend on what the body does.
class Loop {
 public:
  /// `again` runs the loop over other items, and is Absent unless the loop is recursive.
  Loop(const Value& items, size_t depth, Value again);

  /// Moves to the next item and returns it, or Absent.
  Value advance();
  size_t index() const { return visited_; }
  size_t length();
  Value recurse(Arguments& arguments) const;

  /// An attribute such as `loop.index`, or Absent.
  static Value attribute(const Value& loop, std::string_view name);

 private:
  bool read_ahead();
  Value peek();

  Cursor cursor_;
  size_t length_;
  size_t depth_;
  Value again_;
  size_t visited_ = 0;
  Value previous_;
  Value current_;
  Vector<Value> ahead_;
  size_t ahead_used_ = 0;
  Value last_changed_;
};

}  // namespace tandem::jinja

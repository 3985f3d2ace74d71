#include "text/jinja/loop.h"

#include "text/jinja/compare.h"

namespace tandem::jinja {

Loop::Loop(const Value& items, size_t depth, Value again)
    : cursor_(items),
      length_(items.has_length() ? items.length() : kNowhere),
      depth_(depth),
      again_(std::move(again)) {}

bool Loop::read_ahead() {
  Value item = cursor_.next();
  if (item.absent()) return false;
  ahead_.push_back(std::move(item));
  return true;
}

Value Loop::peek() { return ahead_used_ < ahead_.size() || read_ahead() ? ahead_[ahead_used_] : Value(); }

Value Loop::advance() {
  Value item = peek();
  if (item.absent()) return item;
  if (++ahead_used_ == ahead_.size()) {
    ahead_.clear();
    ahead_used_ = 0;
  }
  previous_ = std::exchange(current_, item);
  ++visited_;
  return item;
}

size_t Loop::length() {
  while (length_ == kNowhere) {
    if (!read_ahead()) length_ = visited_ + ahead_.size() - ahead_used_;
  }
  return length_;
}

Value Loop::recurse(Arguments& arguments) const {
  if (again_.absent()) fail("only a loop marked 'recursive' can be called");
  return call(again_, arguments);
}

Value Loop::attribute(const Value& loop, std::string_view name) {
  auto& self = loop.as<Loop>();
  if (name == "index0") return self.visited_ - 1;
  if (name == "index") return self.visited_;
  if (name == "first") return self.visited_ == 1;
  if (name == "last") return self.peek().absent();
  if (name == "length") return self.length();
  if (name == "revindex0") return self.length() - self.visited_;
  if (name == "revindex") return self.length() - self.visited_ + 1;
  if (name == "previtem") return self.previous_;
  if (name == "nextitem") return self.peek();
  if (name == "depth0") return self.depth_;
  if (name == "depth") return self.depth_ + 1;
  if (name == "cycle") {
    return Value::function([loop](Arguments& arguments) {
      if (arguments.positional.empty()) fail("loop.cycle needs items to cycle through");
      return arguments.positional[(loop.as<Loop>().visited_ - 1) % arguments.positional.size()];
    });
  }
  if (name == "changed") {
    return Value::function([loop](Arguments& arguments) -> Value {
      const Value now = Value::tuple(arguments.positional);
      return !equal(std::exchange(loop.as<Loop>().last_changed_, now), now);
    });
  }
  return {};
}

}  // namespace tandem::jinja

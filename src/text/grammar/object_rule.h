#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/combinators.h"
#include "text/grammar/grammar.h"

namespace tandem::grammar {

/// Named values in any order, each at most once: a JSON object, or with a framing the raw parameters of a tool call.
class ObjectRule final : public Rule {
 public:
  struct Member {
    std::string name;
    const Rule* value = nullptr;  ///< Null if the name is forbidden.
    bool required = false;
  };

  /// `members` are in order of name. `other` is the value under any other name, or null. A value's rule reads all
  /// from after the colon, or the first character of `after_name`. Some object must fit these and `count`.
  ObjectRule(const std::optional<ParameterFraming>& framing, std::vector<Member> members, const Rule* other,
             Count count);

  void expand(const Position& position, Moves& moves) const override;
  void capture(Position& position, std::string_view output) const override;

 private:
  class Progress;

  void between_members(const Position& position, Moves& moves) const;
  void within_name(const Position& position, Moves& moves) const;
  void close_other_name(const Position& position, Moves& moves) const;

  std::optional<ParameterFraming> framing_;
  Literal before_name_;
  std::vector<Member> members_;
  const Rule* other_;
  Count count_;
};

}  // namespace tandem::grammar

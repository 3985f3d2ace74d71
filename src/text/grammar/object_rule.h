#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/rule.h"

namespace tandem::grammar {

constexpr std::string_view kParameterOpening = "<parameter=";
constexpr std::string_view kParameterClosing = "</parameter>";

/// Named values in any order, each at most once.
class ObjectRule final : public Rule {
 public:
  enum class Notation {
    Json,
    Xml,  ///< The <parameter=name> elements of a tool call.
  };

  struct Member {
    std::string name;
    const Rule* value = nullptr;  ///< Null if the name is forbidden.
    bool required = false;
  };

  /// `members` are in order of name. `other` is the value under any other name, or null. A value's rule reads all
  /// from after the colon or the opening tag. Some object must fit these and `count`.
  ObjectRule(Notation notation, std::vector<Member> members, const Rule* other, Count count);

  void expand(const Place& place, Moves& moves) const override;
  void recall(Place& place, std::string_view output) const override;

 private:
  class Progress;

  void between_members(const Place& place, Moves& moves) const;
  void within_name(const Place& place, Moves& moves) const;
  void close_other_name(const Place& place, Moves& moves) const;

  Notation notation_;
  std::vector<Member> members_;
  const Rule* other_;
  Count count_;
};

}  // namespace tandem::grammar

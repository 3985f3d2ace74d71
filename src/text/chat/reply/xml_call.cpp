#include <algorithm>
#include <set>
#include <utility>

#include "text/chat/reply/call_reader.h"
#include "text/chat/reply/reply_syntax.h"
#include "text/chat/reply/value_writer.h"

namespace tandem::chat {
namespace {

/// Takes a tag such as <parameter=NAME>, and returns the name.
std::optional<std::string_view> take_named_tag(Look& look, std::string_view opening) {
  if (!look.take(opening)) return std::nullopt;
  std::string_view name = trim(look.take_until_any("<>\n").value_or(""));
  if (name.size() > 2 && name.starts_with('"') && name.ends_with('"')) name = name.substr(1, name.size() - 2);
  return !name.empty() && look.take(">") ? std::optional(name) : std::nullopt;
}

/// Takes the closing tags of a call, if the reply ends with them or goes on to another call.
bool take_last_tags(Look& look) {
  const bool function_closed = look.take(kEndFunction);
  look.skip_space();
  const bool call_closed = look.take(kEndCall);
  look.skip_space();
  return (function_closed || call_closed) && (look.at_end() || look.sees(kCall) || look.sees(kFunction));
}

class XmlCallReader : public CallReader {
 public:
  XmlCallReader(const ReplySyntax& syntax, bool tagged) : syntax_(syntax), tagged_(tagged) {}

  Status read(Input& input, Events& events) override {
    std::optional<Status> status;
    while (!status) {
      switch (place_) {
        case Place::Name: status = read_name(input, events); break;
        case Place::Between: status = read_between(input); break;
        case Place::Value: status = read_value(input); break;
        case Place::JsonBody: status = read_json_body(input); break;
      }
    }
    append(events, CallArguments{std::exchange(json_, {})});
    if (status == Status::Done) append(events, CallEnd{});
    return *status;
  }

 private:
  enum class Place { Name, Between, Value, JsonBody };

  // Each of the read functions returns nothing to be called again.

  std::optional<Status> read_name(Input& input, Events& events) {
    Look look(input);
    const auto name = take_named_tag(look, kFunction);
    tool_ = name ? find_tool(syntax_, *name) : nullptr;
    if (!name || (tool_ == nullptr && !tagged_)) return look.starved() ? Status::More : Status::Failed;
    look.skip_space();
    const bool has_json_body = look.sees("{");
    // A tag that is followed by prose is only being talked about.
    const bool is_call = has_json_body || look.sees(kParameter) || look.sees(kEndFunction) || look.sees(kEndCall) ||
                         (tagged_ && look.at_end());
    if (look.starved()) return Status::More;
    if (!is_call) return Status::Failed;
    look.commit();
    append(events, CallStart{std::string(*name)});
    place_ = has_json_body ? Place::JsonBody : Place::Between;
    if (!has_json_body) json_ += '{';
    return std::nullopt;
  }

  std::optional<Status> read_json_body(Input& input) {
    const JsonScanner::Status status = body_.scan(input, json_);
    if (status == JsonScanner::Status::More) return Status::More;
    return status == JsonScanner::Status::Done ? Status::Done : Status::Failed;
  }

  std::optional<Status> read_between(Input& input) {
    input.take_space();
    Look look(input);
    if (look.sees(kParameter)) return begin_value(look);
    const bool ends = look.take(kEndFunction) || look.sees(kEndCall) || look.sees(kCall) ||
                      (look.at_end() && has_required_parameters());
    if (look.starved()) return Status::More;
    if (!ends) return Status::Failed;
    look.commit();
    json_ += '}';
    return Status::Done;
  }

  std::optional<Status> begin_value(Look& look) {
    const auto name = take_named_tag(look, kParameter);
    on_own_lines_ = name && look.take("\n");
    if (look.starved()) return Status::More;
    if (!name) return Status::Failed;
    look.commit();
    json_ += given_.empty() ? "\"" : ",\"";
    escape_json(*name, json_);
    json_ += "\":";
    given_.emplace(*name);
    value_.emplace(parameter(*name).types);
    inner_tags_ = 0;
    place_ = Place::Value;
    return std::nullopt;
  }

  std::optional<Status> read_value(Input& input) {
    value_->add(input.take_until_any("\n<"), json_);
    if (input.exhausted()) return input.ended ? Status::Failed : Status::More;

    // The line break before a closing tag is not part of the value.
    Look look(input);
    const bool at_line_start = look.take("\n") || input.text[input.position - 1] == '\n';
    const bool closes = look.take(kEndParameter);
    Look ahead = look;
    const bool ends =
        closes ? closing_tag_counts(ahead, at_line_start) : at_line_start && closing_tag_is_missing(ahead);
    const bool opens = !closes && input.rest().front() == '<' && look.sees(kParameter);
    if (look.starved() || ahead.starved()) return Status::More;
    if (ends) {
      look.commit();
      place_ = Place::Between;
      return value_->finish(json_) ? std::nullopt : std::optional(Status::Failed);
    }
    if (opens) ++inner_tags_;
    if (closes && input.rest().front() == '<' && inner_tags_ > 0) --inner_tags_;
    value_->add(input.take(1), json_);
    return std::nullopt;
  }

  /// Values are not escaped, so a closing tag may be part of one. What follows it tells.
  bool closing_tag_counts(Look& look, bool at_line_start) const {
    const bool line_ends = look.skip_space().find('\n') != std::string_view::npos;
    if (look.at_end()) return true;
    const bool is_likely = inner_tags_ == 0 && (at_line_start || line_ends || !on_own_lines_);
    if (is_likely) return look.sees(kParameter) || look.sees(kEndFunction) || look.sees(kEndCall);
    return closing_tag_is_missing(look);
  }

  /// Whether what comes next can hardly be part of the value.
  bool closing_tag_is_missing(Look& look) const {
    if (look.sees(kParameter)) {
      const auto name = take_named_tag(look, kParameter);
      return name && !given_.contains(*name) && parameter(*name).declared;
    }
    return (look.sees(kEndFunction) || look.sees(kEndCall)) && take_last_tags(look);
  }

  bool has_required_parameters() const {
    if (tool_ == nullptr || !tool_->parameters.contains("required")) return true;
    return std::ranges::all_of(tool_->parameters["required"], [&](const Json& name) {
      return !name.is_string() || given_.contains(name.get_ref<const std::string&>());
    });
  }

  Parameter parameter(std::string_view name) const {
    return tool_ == nullptr ? Parameter() : find_parameter(tool_->parameters, name);
  }

  const ReplySyntax& syntax_;
  bool tagged_;
  const Tool* tool_ = nullptr;
  Place place_ = Place::Name;
  std::string json_;  ///< Not yet sent.
  std::set<std::string, std::less<>> given_;
  JsonScanner body_;

  std::optional<ValueWriter> value_;
  bool on_own_lines_ = false;
  size_t inner_tags_ = 0;  ///< Parameter tags that the value has opened and not closed.
};

}  // namespace

std::unique_ptr<CallReader> xml_call_reader(const ReplySyntax& syntax, bool tagged) {
  return std::make_unique<XmlCallReader>(syntax, tagged);
}

}  // namespace tandem::chat

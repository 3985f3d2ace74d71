#pragma once

#include <map>
#include <string>
#include <vector>

#include "app/server/call.h"
#include "text/chat/conversation.h"

namespace tandem::server {

/// The tools of a call to /v1/responses, as the flat list of functions that templates know.
class ResponsesTools {
 public:
  /// A tool as the client knows it.
  struct Origin {
    std::string name;
    std::string space;       ///< Its namespace, if it has one.
    bool is_custom = false;  ///< It takes free text, which the model passes as the argument "input".
  };

  explicit ResponsesTools(Call& call);

  const std::vector<chat::Tool>& functions() const { return functions_; }

  /// The name by which the model calls a tool: its own name, or "namespace__name" where another tool has the same.
  std::string model_name(const std::string& name, const std::string& space) const;
  Origin origin(const std::string& function) const;

 private:
  std::vector<chat::Tool> functions_;
  std::map<std::string, Origin> origins_;
  std::map<std::pair<std::string, std::string>, std::string> model_names_;
};

/// The arguments with which the model would have passed `input` to a custom tool.
std::string wrap_custom_input(const std::string& input);

/// Takes a custom tool's input out of its arguments while they arrive.
class CustomInput {
 public:
  /// Takes the next piece of the arguments, and returns the part of the input that it completes.
  std::string add(std::string_view fragment);
  /// Returns the whole input if add() found none, because the arguments had another shape.
  std::string finish() const;

 private:
  bool find_start();

  std::string arguments_;
  size_t read_ = 0;  ///< How much of `arguments_` is decoded. 0 until the input's string has opened.
};

}  // namespace tandem::server

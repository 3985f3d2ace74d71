#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "text/jinja/template.h"

namespace tandem::jinja {

/// `data` is JSON.
std::string render(std::string_view source, std::string_view data = "{}", Limits limits = {});
std::string error_from(std::string_view source, std::string_view data = "{}", Limits limits = {});
/// The output with its literal ranges between ‹ and ›. The variable `bos` is trusted.
std::string render_marked(std::string_view source, std::string_view data);

struct Example {
  std::string_view source;
  std::string_view expected;
};

void expect_outputs(std::initializer_list<Example> examples, std::string_view data = "{}");
/// Each `expected` is a part of the message.
void expect_errors(std::initializer_list<Example> examples, Limits limits = {});

}  // namespace tandem::jinja

#pragma once

#include <string_view>

namespace tandem::chat {

/// The built-in template: ChatML, with tools in Qwen's JSON style.
inline constexpr std::string_view kChatMl = R"jinja(
{%- if tools %}
  {{- '<|im_start|>system\nYou can call these tools:\n<tools>\n' }}
  {%- for tool in tools %}
    {{- tool | tojson ~ '\n' }}
  {%- endfor %}
  {{- '</tools>\nWrite each call like this:\n' }}
  {{- '<tool_call>\n{"name": "NAME", "arguments": {"KEY": "VALUE"}}\n</tool_call><|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>\n' + message.content + '\n</tool_response><|im_end|>\n' }}
  {%- elif message.role in ['system', 'user', 'assistant'] %}
    {{- '<|im_start|>' + message.role + '\n' + message.content }}
    {%- for call in message.tool_calls or [] %}
      {{- '\n' if message.content or not loop.first else '' }}
      {{- '<tool_call>\n' ~ call.function | tojson ~ '\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
{%- endif %})jinja";

}  // namespace tandem::chat

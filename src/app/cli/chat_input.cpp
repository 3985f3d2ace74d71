#include "app/cli/chat_input.h"

#include <iostream>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/os/paths.h"
#include "base/os/private_files.h"
#include "base/os/process.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::cli {
namespace {

constexpr std::string_view kTripleQuote = R"(""")";
constexpr int kHistoryEntries = 500;
constexpr size_t kLongestKeptEntry = 16 * kKiB;

/// Not in the cache, which people share with other users and copy to other machines.
std::filesystem::path history_file() {
  for (const char* variable : {"XDG_STATE_HOME", "LOCALAPPDATA"}) {
    const std::filesystem::path folder = environment_variable(variable).value_or("");
    if (folder.is_absolute()) return folder / "tandem" / "history";
  }
  const std::optional<std::filesystem::path> home = home_folder();
  if (!home) fail("HOME is not set");
  return *home / ".local" / "state" / "tandem" / "history";
}

/// The file has a JSON string on each line, with the oldest first. A damaged line is skipped.
std::vector<std::string> load_history() {
  std::vector<std::string> entries;
  const std::filesystem::path file = history_file();
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) return entries;
  const std::string text = read_file(file, 64 * kMiB);
  for (const std::string_view line : split(text, '\n')) {
    const Json entry = line.starts_with('"') ? Json::parse(line, nullptr, /*allow_exceptions=*/false) : Json();
    if (entry.is_string()) entries.push_back(entry.get<std::string>());
  }
  return entries;
}

/// Reads the file again first, since another chat may have added to it.
void add_to_history(const std::string& entry) {
  const std::filesystem::path file = history_file();
  make_private_folder(file.parent_path());
  const LockedCounter lock(file.parent_path() / "history.lock", std::chrono::seconds(1));
  std::vector<std::string> entries = load_history();
  if (!entries.empty() && entries.back() == entry) return;
  entries.push_back(entry);
  std::string text;
  for (size_t i = entries.size() - std::min<size_t>(entries.size(), kHistoryEntries); i < entries.size(); ++i)
    text += to_text(entries[i]) + "\n";
  write_private_file(file, {std::as_bytes(std::span(text))});
}

/// The text between triple quotes, if `typed` starts and ends with them.
std::optional<ChatInput::Entry> quoted_entry(std::string_view typed) {
  if (!typed.starts_with(kTripleQuote)) return std::nullopt;
  std::string_view inner = typed.substr(kTripleQuote.size());
  inner = inner.substr(0, inner.find_last_not_of(" \t") + 1);
  if (!inner.ends_with(kTripleQuote)) return std::nullopt;
  inner.remove_suffix(kTripleQuote.size());
  if (inner.starts_with('\n')) inner.remove_prefix(1);
  if (inner.ends_with('\n')) inner.remove_suffix(1);
  return ChatInput::Entry{std::string(inner), true};
}

}  // namespace

ChatInput::ChatInput(bool keeps_history) : keeps_history_(keeps_history) {
  if (!LineEditor::is_available()) return;
  editor_.emplace(kHistoryEntries);
  if (!keeps_history_) return;
  try {
    for (const std::string& entry : load_history()) editor_->remember(entry);
  } catch (const Error& error) {
    log::warn("the history is not kept: {}; --no-history turns it off", error.what());
    keeps_history_ = false;
  }
}

LineEditor::Line ChatInput::read_line(std::string_view prompt) {
  if (editor_) return editor_->read(prompt);
  if (stdin_is_terminal()) std::cerr << prompt;
  LineEditor::Line line;
  if (std::getline(std::cin, line.text)) line.ending = LineEditor::Ending::Entered;
  if (line.text.ends_with('\r')) line.text.pop_back();
  return line;
}

void ChatInput::remember(const std::string& typed) {
  if (!editor_ || trim(typed).empty()) return;
  editor_->remember(typed);
  if (!keeps_history_ || typed.size() > kLongestKeptEntry) return;
  try {
    add_to_history(typed);
  } catch (const Error& error) {
    log::warn("the history is not kept: {}; --no-history turns it off", error.what());
    keeps_history_ = false;
  }
}

std::optional<ChatInput::Entry> ChatInput::read() {
  std::string typed;
  bool is_in_quotes = false;
  while (true) {
    const LineEditor::Line line = read_line(typed.empty() ? "> " : ". ");
    if (line.ending == LineEditor::Ending::Cancelled) {
      if (typed.empty() && line.text.empty()) log::info("/bye or Ctrl-D leaves");
      typed.clear();
      is_in_quotes = false;
      continue;
    }
    if (line.ending == LineEditor::Ending::Closed) {
      if (typed.empty() || editor_) return std::nullopt;
      return Entry{typed.substr(is_in_quotes ? kTripleQuote.size() : 0), is_in_quotes};
    }
    // Quotes that close before the first line ends, as in a pasted docstring, are part of the text.
    if (typed.empty())
      is_in_quotes = line.text.starts_with(kTripleQuote) && line.text.find(kTripleQuote, 3) == std::string::npos;
    typed += line.text;
    const std::optional<Entry> quoted = quoted_entry(typed);
    const bool goes_on = is_in_quotes || (line.text.ends_with('\\') && !line.ends_with_paste);
    if (quoted || !goes_on) {
      remember(typed);
      return quoted.value_or(Entry{typed});
    }
    if (!is_in_quotes) typed.pop_back();
    typed += '\n';
  }
}

}  // namespace tandem::cli

#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tandem {

/// Reads lines from the terminal, with the usual editing keys and a history. Text is UTF-8, whatever the locale.
/// The terminal's modes are changed only during read(). Use one at a time, on the main thread.
///
/// It is in the library tandem_editor, so that nothing but the program needs libedit.
class LineEditor {
 public:
  enum class Ending {
    Entered,
    Cancelled,  ///< By Ctrl-C.
    Closed,     ///< By Ctrl-D on an empty line, or because the terminal has gone.
  };

  struct Line {
    Ending ending = Ending::Closed;
    std::string text;  ///< Without the newline of Enter. It holds any newlines that were pasted.
    bool ends_with_paste = false;
  };

  /// Whether stdin is a terminal, and stderr or else stdout is one on which to show the line.
  static bool is_available();

  /// `history_size` is the number of entries that the arrow keys reach.
  explicit LineEditor(int history_size);
  ~LineEditor();

  /// Adds an entry to the history.
  void remember(const std::string& text);
  Line read(std::string_view prompt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tandem

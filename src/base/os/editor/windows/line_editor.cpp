#include "base/os/line_editor.h"

#include <algorithm>
#include <climits>
#include <deque>
#include <optional>

#include <unicode/uchar.h>

#include "base/os/process.h"
#include "base/os/windows/api.h"
#include "base/unicode.h"
#include "base/utf8.h"

// The console's own editing has no way to load a history, and ends the line at each newline of a paste.
namespace tandem {
namespace {

struct Key {
  WORD virtual_key = 0;
  char32_t character = 0;
  bool has_control = false, has_shift_or_alt = false;
};

/// Wine sends Ctrl-C as an event, whatever the console's mode.
BOOL WINAPI type_interrupt(DWORD event) {
  INPUT_RECORD record{.EventType = KEY_EVENT};
  record.Event.KeyEvent = {.bKeyDown = TRUE, .wRepeatCount = 1, .uChar = {L'\x03'}};
  DWORD count = 0;
  return event == CTRL_C_EVENT ? WriteConsoleInputW(GetStdHandle(STD_INPUT_HANDLE), &record, 1, &count) : FALSE;
}

/// Reads keys as they are pressed, Ctrl-C among them, while it lives.
class Keyboard {
 public:
  Keyboard() {
    SetConsoleCtrlHandler(type_interrupt, TRUE);
    GetConsoleMode(input_, &mode_);
    SetConsoleMode(input_, mode_ & ~DWORD{ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT |
                                          ENABLE_VIRTUAL_TERMINAL_INPUT});
  }
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard() {
    SetConsoleMode(input_, mode_);
    SetConsoleCtrlHandler(type_interrupt, FALSE);
  }

  /// Empty once the console has gone.
  std::optional<Key> next() {
    for (std::wstring units; repeats_ == 0;) {
      INPUT_RECORD record{};
      DWORD count = 0;
      if (ReadConsoleInputW(input_, &record, 1, &count) == 0) return std::nullopt;
      if (count == 0 || !is_press(record)) continue;
      const KEY_EVENT_RECORD& event = record.Event.KeyEvent;
      // A paste may spell each half of a surrogate pair as Alt and digits, which have no character.
      if (!units.empty() && event.uChar.UnicodeChar == 0) continue;
      units += event.uChar.UnicodeChar;
      if (IS_HIGH_SURROGATE(units.back())) continue;
      const DWORD held = event.dwControlKeyState;
      last_ = {event.wVirtualKeyCode, decode_utf8(win::to_utf8(units)).code,
               (held & (LEFT_CTRL_PRESSED | RIGHT_CTRL_PRESSED)) != 0,
               (held & (SHIFT_PRESSED | LEFT_ALT_PRESSED)) != 0};
      repeats_ = std::max<size_t>(event.wRepeatCount, 1);
    }
    --repeats_;
    return last_;
  }

  /// Whether another key is waiting, as happens within a paste.
  bool has_more() const {
    INPUT_RECORD record{};
    for (DWORD count = 0; PeekConsoleInputW(input_, &record, 1, &count) != 0 && count > 0;) {
      if (is_press(record)) return true;
      ReadConsoleInputW(input_, &record, 1, &count);
    }
    return repeats_ > 0;
  }

 private:
  /// A character that the keyboard lacks arrives with the release of Alt.
  static bool is_press(const INPUT_RECORD& record) {
    if (record.EventType != KEY_EVENT) return false;
    const KEY_EVENT_RECORD& event = record.Event.KeyEvent;
    const WORD key = event.wVirtualKeyCode;
    if (key == VK_MENU || key == VK_SHIFT || key == VK_CONTROL) return event.uChar.UnicodeChar != 0;
    return event.bKeyDown != 0;
  }

  HANDLE input_ = GetStdHandle(STD_INPUT_HANDLE);
  DWORD mode_ = 0;
  Key last_;
  size_t repeats_ = 0;
};

int cells_of(char32_t code) {
  using unicode::Category;
  const Category type = unicode::category(code);
  if (type == Category::Mn || type == Category::Me || type == Category::Cf) return 0;
  const int width = u_getIntPropertyValue(static_cast<UChar32>(code), UCHAR_EAST_ASIAN_WIDTH);
  return width == U_EA_WIDE || width == U_EA_FULLWIDTH ? 2 : 1;
}

/// The rows of the console that show the line. It breaks them itself, short of the last column, since consoles differ
/// in when they wrap there.
class Display {
 public:
  void show(std::string_view text, size_t cursor) {
    const CONSOLE_SCREEN_BUFFER_INFO before = screen();
    std::string shown;
    COORD place{}, wanted{};
    for (size_t at = 0; at < text.size();) {
      const Utf8Char next = decode_utf8(text.substr(at));
      const int cells = cells_of(next.code);
      if (next.code == '\n' || place.X + cells >= before.dwSize.X) {
        shown += "\r\n";
        place = {0, static_cast<SHORT>(std::min(place.Y + 1, int{SHRT_MAX}))};
      }
      if (next.code != '\n') {
        append_utf8(shown, next.code < ' ' ? U' ' : next.code);
        place.X = static_cast<SHORT>(place.X + cells);
      }
      at += std::max<size_t>(next.length, 1);
      if (at <= cursor) wanted = place;
    }
    const COORD top = row_above(before.dwCursorPosition, cursor_row_, 0);
    DWORD count = 0;
    FillConsoleOutputCharacterW(output_, L' ', static_cast<DWORD>(rows_) * static_cast<DWORD>(before.dwSize.X), top,
                                &count);
    SetConsoleCursorPosition(output_, top);
    write(shown);
    if (cursor < text.size())
      SetConsoleCursorPosition(output_, row_above(screen().dwCursorPosition, place.Y - wanted.Y, wanted.X));
    cursor_row_ = wanted.Y;
    rows_ = place.Y + 1;
  }

  void write(std::string_view text) const {
    const std::wstring wide = win::to_utf16(text);
    DWORD count = 0;
    WriteConsoleW(output_, wide.data(), static_cast<DWORD>(wide.size()), &count, nullptr);
  }

 private:
  static COORD row_above(COORD place, int rows, SHORT column) {
    return {column, static_cast<SHORT>(std::max(place.Y - rows, 0))};
  }

  CONSOLE_SCREEN_BUFFER_INFO screen() const {
    CONSOLE_SCREEN_BUFFER_INFO facts{.dwSize = {80, 25}};
    GetConsoleScreenBufferInfo(output_, &facts);
    return facts;
  }

  HANDLE output_ = GetStdHandle(stderr_is_terminal() ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE);
  int cursor_row_ = 0, rows_ = 1;
};

constexpr char32_t control(char letter) { return static_cast<char32_t>(letter - 'A' + 1); }

/// The text being edited, among its own copies of the history's entries.
class Draft {
 public:
  explicit Draft(std::deque<std::string> history) : entries_(std::move(history)), entry_(entries_.size()) {
    entries_.emplace_back();
  }

  std::string& text() { return entries_[entry_]; }
  size_t cursor() const { return cursor_; }

  void insert(char32_t code) {
    std::string bytes;
    append_utf8(bytes, code);
    text().insert(cursor_, bytes);
    cursor_ += bytes.size();
  }

  /// Takes the keys of both Windows and GNU Readline.
  void apply(const Key& key) {
    if (key.character >= ' ' && key.character != 0x7F) return insert(key.character);
    switch (key.character) {
      case '\t': return insert('\t');
      case control('A'): return press(VK_HOME, false);
      case control('B'): return press(VK_LEFT, false);
      case control('D'): return press(VK_DELETE, false);
      case control('E'): return press(VK_END, false);
      case control('F'): return press(VK_RIGHT, false);
      case control('H'): return erase_to(left(false));
      case control('K'): return erase_to(text().size());
      case control('N'): return press(VK_DOWN, false);
      case control('P'): return press(VK_UP, false);
      case control('U'): return erase_to(0);
      case control('W'): return erase_to(left(true));
      default: return press(key.virtual_key, key.has_control);
    }
  }

 private:
  void press(WORD key, bool by_word) {
    switch (key) {
      case VK_LEFT: cursor_ = left(by_word); return;
      case VK_RIGHT: cursor_ = right(by_word); return;
      case VK_HOME: cursor_ = 0; return;
      case VK_END: cursor_ = text().size(); return;
      case VK_BACK: return erase_to(left(by_word));
      case VK_DELETE: return erase_to(right(by_word));
      case VK_UP: return recall(entry_ > 0 ? entry_ - 1 : 0);
      case VK_DOWN: return recall(std::min(entry_ + 1, entries_.size() - 1));
      case VK_ESCAPE: cursor_ = 0; return text().clear();
      default: return;
    }
  }

  size_t left(bool by_word) {
    if (cursor_ == 0) return 0;
    if (by_word) {
      const size_t word_end = text().find_last_not_of(kBlanks, cursor_ - 1);
      // Where no blank is found, one past npos is the start.
      return word_end == std::string::npos ? 0 : text().find_last_of(kBlanks, word_end) + 1;
    }
    size_t at = cursor_ - 1;
    while (at > 0 && (static_cast<uint8_t>(text()[at]) & 0xC0) == 0x80) --at;
    return at;
  }

  size_t right(bool by_word) {
    if (by_word)
      return std::min(text().find_first_of(kBlanks, text().find_first_not_of(kBlanks, cursor_)), text().size());
    return cursor_ == text().size() ? cursor_
                                    : cursor_ + unicode::grapheme_length(std::string_view(text()).substr(cursor_));
  }

  void erase_to(size_t place) {
    const size_t first = std::min(place, cursor_);
    text().erase(first, std::max(place, cursor_) - first);
    cursor_ = first;
  }

  void recall(size_t entry) {
    entry_ = entry;
    cursor_ = text().size();
  }

  static constexpr std::string_view kBlanks = " \t\n";

  std::deque<std::string> entries_;
  size_t entry_, cursor_ = 0;
};

}  // namespace

struct LineEditor::State {
  size_t history_size = 0;
  std::deque<std::string> history;
};

bool LineEditor::is_available() { return stdin_is_terminal() && (stderr_is_terminal() || stdout_is_terminal()); }

LineEditor::LineEditor(int history_size) : state_(std::make_unique<State>(static_cast<size_t>(history_size))) {}

LineEditor::~LineEditor() = default;

void LineEditor::remember(const std::string& text) {
  std::deque<std::string>& history = state_->history;
  if (history.empty() || history.back() != text) history.push_back(text);
  if (history.size() > state_->history_size) history.pop_front();
}

LineEditor::Line LineEditor::read(std::string_view prompt) {
  Keyboard keyboard;
  Display display;
  Draft draft(state_->history);
  bool ends_with_paste = false;
  const auto finish = [&](Ending ending) {
    display.show(std::string(prompt) + draft.text(), SIZE_MAX);
    display.write("\r\n");
    return Line{ending, draft.text(), ends_with_paste};
  };
  for (char32_t previous = 0;;) {
    const bool is_in_paste = keyboard.has_more();
    if (!is_in_paste) display.show(std::string(prompt) + draft.text(), prompt.size() + draft.cursor());
    const std::optional<Key> key = keyboard.next();
    if (!key) return finish(Ending::Closed);
    const char32_t character = key->character;
    if (character == control('C')) return finish(Ending::Cancelled);
    if ((character == control('D') || character == control('Z')) && draft.text().empty()) return finish(Ending::Closed);
    if (character != '\r' && character != '\n') {
      draft.apply(*key);
      ends_with_paste = is_in_paste;
    } else if (character == '\r' || previous != '\r') {
      if (!key->has_shift_or_alt && !keyboard.has_more()) return finish(Ending::Entered);
      draft.insert('\n');
    }
    previous = character;
  }
}

}  // namespace tandem

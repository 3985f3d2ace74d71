#include "base/os/line_editor.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <optional>
#include <utility>

#include <histedit.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/process.h"
#include "base/utf8.h"

namespace tandem {
namespace {

constexpr std::string_view kMarkPastes = "\x1b[?2004h";
constexpr std::string_view kUnmarkPastes = "\x1b[?2004l";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";
constexpr std::array kFatalSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Keys that GNU Readline has taught people, and sequences that libedit would otherwise leave half in the line.
constexpr std::pair<const char*, const char*> kBindings[] = {
    {"^I", "ed-insert"},           {"^R", "em-inc-search-prev"}, {"^U", "vi-kill-line-prev"},
    {"^W", "ed-delete-prev-word"}, {"\\e[1~", "ed-move-to-beg"}, {"\\e[7~", "ed-move-to-beg"},
    {"\\e[4~", "ed-move-to-end"},  {"\\e[8~", "ed-move-to-end"}, {"\\e[3~", "ed-delete-next-char"},
    {"\\e[1;5C", "em-next-word"},  {"\\e[1;3C", "em-next-word"}, {"\\e[1;5D", "ed-prev-word"},
    {"\\e[1;3D", "ed-prev-word"},  {"\\e[2~", "ed-ignore"},      {"\\e[5~", "ed-ignore"},
    {"\\e[6~", "ed-ignore"},       {"\\e\\r", "insert-newline"},
};

/// The terminal as read() found it. It is global for the sake of the signal handler.
struct {
  termios modes{};
  int output = STDERR_FILENO;
  bool marks_pastes = false;
} found_terminal;

void switch_paste_marks(std::string_view sequence) {
  if (!found_terminal.marks_pastes) return;
  [[maybe_unused]] const ssize_t written = write(found_terminal.output, sequence.data(), sequence.size());
}

void restore_terminal() {
  switch_paste_marks(kUnmarkPastes);
  tcsetattr(STDIN_FILENO, TCSANOW, &found_terminal.modes);
}

extern "C" void restore_terminal_and_die(int signal) {
  restore_terminal();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Has the terminal mark pastes while it lives, and restores the terminal afterwards, even if a signal ends the
/// process.
class TerminalGuard {
 public:
  TerminalGuard() {
    tcgetattr(STDIN_FILENO, &found_terminal.modes);
    for (size_t i = 0; i < kFatalSignals.size(); ++i) {
      sigaction(kFatalSignals[i], nullptr, &previous_[i]);
      if (previous_[i].sa_handler == SIG_DFL) std::signal(kFatalSignals[i], restore_terminal_and_die);
    }
    switch_paste_marks(kMarkPastes);
  }
  TerminalGuard(const TerminalGuard&) = delete;
  TerminalGuard& operator=(const TerminalGuard&) = delete;
  ~TerminalGuard() {
    restore_terminal();
    for (size_t i = 0; i < kFatalSignals.size(); ++i) sigaction(kFatalSignals[i], &previous_[i], nullptr);
  }

 private:
  std::array<struct sigaction, kFatalSignals.size()> previous_{};
};

/// Gives this thread a UTF-8 locale while it lives, since libedit encodes and measures characters by the locale.
class Utf8Locale {
 public:
  Utf8Locale() : previous_(uselocale(shared())) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  static locale_t shared() {
    static const locale_t locale = [] {
      locale_t made = nullptr;
      for (const char* name : {"C.UTF-8", "en_US.UTF-8", ""}) {
        if (made == nullptr) made = newlocale(LC_CTYPE_MASK, name, nullptr);
      }
      return made;
    }();
    return locale;
  }

  locale_t previous_;
};

/// Empty once the terminal has gone. One byte at a time, so that what is typed after the last line goes to the shell.
std::optional<char> read_byte() {
  while (true) {
    char byte = 0;
    const ssize_t count = ::read(STDIN_FILENO, &byte, 1);
    if (count == 1) return byte;
    if (count == 0 || (errno != EINTR && errno != EAGAIN)) return std::nullopt;
    pollfd input{STDIN_FILENO, POLLIN, 0};
    poll(&input, 1, -1);
  }
}

bool is_special_key(wchar_t key, int index) {
  const cc_t special = found_terminal.modes.c_cc[index];
  return special != _POSIX_VDISABLE && key == static_cast<wchar_t>(special);
}

}  // namespace

/// The keys that would send signals are read as keys. Any thread might get such a signal, and the read would go on.
struct LineEditor::State {
  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  /// A byte that is no part of a character is read as U+FFFD.
  std::optional<wchar_t> read_character() {
    while (utf8_complete_prefix(undecoded) == 0) {
      const std::optional<char> byte = read_byte();
      if (!byte) return std::nullopt;
      undecoded += *byte;
    }
    const Utf8Char character = decode_utf8(undecoded);
    undecoded.erase(0, std::max<size_t>(character.length, 1));
    return static_cast<wchar_t>(character.code);
  }

  /// Sends the signal of Ctrl-Z or Ctrl-\ as the terminal would have, and takes the terminal again if the process goes
  /// on.
  void send_to_job(int signal) const {
    el_set(handle, EL_PREP_TERM, 0);
    restore_terminal();
    kill(0, signal);
    switch_paste_marks(kMarkPastes);
    el_set(handle, EL_PREP_TERM, 1);
    std::fputc('\r', output);
    el_set(handle, EL_REFRESH);
  }

  void follow_window() {
    winsize window{};
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &window) != 0) return;
    if (std::exchange(columns, window.ws_col) != window.ws_col) el_resize(handle);
  }

  /// libedit's source of keys. After Ctrl-C it gets newlines, which end any unfinished sequence and then the line.
  static int next_key(EditLine* editor, wchar_t* key) {
    constexpr int kMostNewlines = 4;
    State& state = of(editor);
    while (!state.is_cancelled) {
      const std::optional<wchar_t> character = state.read_character();
      if (!character) return 0;
      state.follow_window();
      if (is_special_key(*character, VINTR)) {
        state.is_cancelled = true;
      } else if (is_special_key(*character, VSUSP)) {
        state.send_to_job(SIGTSTP);
      } else if (is_special_key(*character, VQUIT)) {
        state.send_to_job(SIGQUIT);
      } else {
        *key = *character;
        return 1;
      }
    }
    *key = L'\n';
    return ++state.newlines_sent <= kMostNewlines ? 1 : 0;
  }

  /// Inserts all up to the end of a paste as text, so that its newlines do not end the line.
  static unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
    State& state = of(editor);
    std::wstring text;
    for (wchar_t last = 0; !text.ends_with(kPasteEnd);) {
      const std::optional<wchar_t> character = state.read_character();
      if (!character) return CC_EOF;
      state.is_cancelled = is_special_key(*character, VINTR);
      if (state.is_cancelled) return CC_NORM;
      if (*character != 0 && (*character != L'\n' || last != L'\r')) text += *character == L'\r' ? L'\n' : *character;
      last = *character;
    }
    text.resize(text.size() - kPasteEnd.size());
    el_winsertstr(editor, text.c_str());
    state.last_paste = text;
    return CC_REFRESH;
  }

  static unsigned char insert_newline(EditLine* editor, wint_t /*key*/) {
    el_winsertstr(editor, L"\n");
    return CC_REFRESH;
  }

  static char* current_prompt(EditLine* editor) { return of(editor).prompt.data(); }

  FILE* output = stderr_is_terminal() ? stderr : stdout;
  History* entries = nullptr;
  EditLine* handle = nullptr;
  std::string prompt;
  std::string undecoded;
  std::wstring last_paste;
  unsigned short columns = 0;
  bool is_cancelled = false;
  int newlines_sent = 0;
};

bool LineEditor::is_available() { return stdin_is_terminal() && (stderr_is_terminal() || stdout_is_terminal()); }

LineEditor::LineEditor(int history_size) : state_(std::make_unique<State>()) {
  const Utf8Locale locale;
  found_terminal.output = fileno(state_->output);
  found_terminal.marks_pastes = environment_variable("TERM").value_or("dumb") != "dumb";
  tcgetattr(STDIN_FILENO, &found_terminal.modes);
  state_->entries = history_init();
  EditLine* editor = state_->handle = el_init("tandem", stdin, state_->output, stderr);
  if (editor == nullptr || state_->entries == nullptr) fail("libedit could not start; check its installation");
  HistEvent event{};
  history(state_->entries, &event, H_SETSIZE, history_size);
  history(state_->entries, &event, H_SETUNIQUE, 1);

  el_set(editor, EL_CLIENTDATA, state_.get());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_HIST, history, state_->entries);
  el_set(editor, EL_PROMPT, &State::current_prompt);
  el_wset(editor, EL_GETCFN, &State::next_key);
  el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", &State::insert_paste);
  el_wset(editor, EL_ADDFN, L"insert-newline", L"Start a new line of the message", &State::insert_newline);
  for (const auto& [keys, action] : kBindings) el_set(editor, EL_BIND, keys, action, nullptr);
  el_source(editor, nullptr);
  // These come after ~/.editrc, whose `bind -v` resets all keys.
  el_set(editor, EL_BIND, "\\e[200~", "insert-paste", nullptr);
  el_set(editor, EL_SETTY, "-d", "-isig", "-icrnl", "-inlcr", nullptr);
  tcsetattr(STDIN_FILENO, TCSANOW, &found_terminal.modes);
}

LineEditor::~LineEditor() {
  el_end(state_->handle);
  history_end(state_->entries);
}

void LineEditor::remember(const std::string& text) {
  HistEvent event{};
  history(state_->entries, &event, H_ENTER, text.c_str());
}

LineEditor::Line LineEditor::read(std::string_view prompt) {
  const Utf8Locale locale;
  const TerminalGuard guard;
  state_->prompt = prompt;
  state_->is_cancelled = false;
  state_->newlines_sent = 0;
  state_->last_paste.clear();
  // Before the prompt shows, or the terminal would take an early Ctrl-C for a signal.
  el_set(state_->handle, EL_PREP_TERM, 1);
  int length = 0;
  const wchar_t* characters = el_wgets(state_->handle, &length);
  if (characters == nullptr) std::fputc('\n', state_->output);
  std::fflush(state_->output);

  Line line{state_->is_cancelled ? Ending::Cancelled : characters != nullptr ? Ending::Entered : Ending::Closed, ""};
  if (characters == nullptr) return line;
  std::wstring_view text = characters;
  if (text.ends_with(L'\n')) text.remove_suffix(1);
  for (const wchar_t character : text) append_utf8(line.text, static_cast<char32_t>(character));
  line.ends_with_paste = !state_->last_paste.empty() && text.ends_with(state_->last_paste);
  return line;
}

}  // namespace tandem

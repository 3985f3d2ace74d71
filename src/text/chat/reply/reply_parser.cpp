#include "text/chat/reply/reply_parser.h"

#include "text/chat/reply/call_reader.h"
#include "text/chat/reply/reply_syntax.h"
#include "text/chat/reply/reply_writer.h"

namespace tandem::chat {
namespace {

/// A call inside thoughts may be a rehearsal, so it is held back. One this long is taken as meant, and streams.
constexpr size_t kLongestRehearsal = 2048;
/// How far after such a call the end of the thinking is looked for.
constexpr size_t kThinkingWindow = 1024;
/// What turns out to be no call is read again, but all in all no more than this many times the text.
constexpr size_t kRereadFactor = 8;
constexpr size_t kRereadAllowance = 65536;

}  // namespace

/// Each step returns whether it got anywhere, and decides nothing on a starved Look.
class ReplyParser::Reader {
 public:
  explicit Reader(ReplySyntax syntax) : syntax_(std::move(syntax)), out_(syntax_) {
    thinking_ = syntax_.start == ReplyStart::Thinking || syntax_.start == ReplyStart::MidThinking;
    const bool may_open = syntax_.start == ReplyStart::Fresh || syntax_.start == ReplyStart::Thinking;
    step_ = may_open ? &Reader::read_opening : prose();
    at_line_start_ = syntax_.start != ReplyStart::MidAnswer;
  }

  Events feed(std::string_view text) {
    input_.text += text;
    run();
    return out_.take();
  }

  Events finish(bool cut_short) {
    input_.ended = !cut_short;
    run();
    if (cut_short) settle_cut();
    out_.finish();
    return out_.take();
  }

 private:
  using Step = bool (Reader::*)();

  /// Text that may be a call.
  struct Attempt {
    size_t origin = 0;
    bool tagged = false;
    bool tentative = false;  ///< What follows it must show that it is meant.
    bool started = false;
    Events held = {};
    std::unique_ptr<CallReader> reader = {};
  };

  void run() {
    while ((this->*step_)()) {
    }
  }

  bool go(Step step) {
    step_ = step;
    return true;
  }

  Step prose() const { return thinking_ ? &Reader::read_thought : &Reader::read_answer; }
  void write_prose(std::string_view text) { thinking_ ? out_.thought(text) : out_.text(text); }

  bool may_call() const {
    return !syntax_.tools.empty() && input_.position >= no_calls_before_ && !(syntax_.formatted && out_.has_text());
  }

  bool read_opening() {
    out_.space(input_.take_space());
    Look look(input_);
    const bool opens = look.take(kThink);
    if (look.starved()) return false;
    look.commit();
    if (opens) out_.think_tag(kThink);
    thinking_ = thinking_ || opens;
    return go(prose());
  }

  bool read_thought() {
    out_.space(input_.take_space());
    if (input_.exhausted()) return false;
    Look look(input_);
    if (may_call() && look.sees(kCall)) return attempt(kCall, true);
    const bool after_backtick = input_.position > 0 && input_.text[input_.position - 1] == '`';
    const bool closes = look.take(kEndThink) && !(after_backtick && look.sees("`"));
    if (look.starved()) return false;
    if (!closes) return write_word();
    look.commit();
    out_.think_tag(kEndThink);
    end_thinking();
    return go(&Reader::read_answer);
  }

  void end_thinking() {
    thinking_ = false;
    at_line_start_ = true;
    out_.end_thinking();
  }

  bool read_answer() {
    const std::string_view space = input_.take_space();
    out_.space(space);
    at_line_start_ = at_line_start_ || space.find('\n') != std::string_view::npos;
    if (input_.exhausted()) return false;
    if (!may_call()) return write_word();
    Look look(input_);
    if (look.sees(kCall)) return attempt(kCall, false);
    if (look.sees(kFunction)) return attempt({}, false);
    const bool is_usual_place = syntax_.untagged_json && !out_.has_text();
    if (is_usual_place && look.sees(kPythonTag)) return attempt(kPythonTag, false);
    if (at_line_start_ && look.sees("{")) return attempt({}, !is_usual_place);
    return !look.starved() && write_word();
  }

  bool write_word() {
    write_prose(input_.take(1));
    write_prose(input_.take_until_any("< \t\r\n"));
    at_line_start_ = false;
    return true;
  }

  bool attempt(std::string_view opening, bool tentative) {
    attempt_ = {.origin = input_.position, .tagged = opening == kCall, .tentative = tentative};
    input_.take(opening.size());
    return go(&Reader::choose_style);
  }

  bool choose_style() {
    input_.take_space();
    Look look(input_);
    if (attempt_.tagged && look.take("[")) look.skip_space();
    const bool is_json = look.sees("{");
    const bool is_xml = look.sees(kFunction);
    if (look.starved()) return false;
    if (!is_json && !is_xml) return reject();
    look.commit();
    attempt_.reader = (is_json ? json_call_reader : xml_call_reader)(syntax_, attempt_.tagged);
    return go(&Reader::read_call);
  }

  bool read_call() {
    const CallReader::Status status = attempt_.reader->read(input_, attempt_.held);
    attempt_.started = attempt_.started || !attempt_.held.empty();
    const bool is_long = thinking_ && input_.position - attempt_.origin > kLongestRehearsal;
    if (attempt_.started && (!attempt_.tentative || is_long)) confirm();
    if (status == CallReader::Status::More) return false;
    if (status == CallReader::Status::Done) return go(attempt_.tentative ? &Reader::judge : &Reader::read_after_call);
    if (attempt_.tentative || !attempt_.started) return reject();
    out_.abandon_call();
    return go(&Reader::skip_broken_call);
  }

  /// A call without its opening tag needs the closing one. One inside thoughts was a rehearsal if they go on.
  bool judge() {
    Look look(input_);
    look.skip_space();
    bool meant = look.take(kEndCall);
    if (thinking_) {
      look.skip_space();
      const bool another_follows = look.sees(kCall);
      if (look.find(kEndThink, kThinkingWindow)) {
        look.skip_space();
        meant = look.at_end();
      } else {
        meant = another_follows || look.peek(kThinkingWindow).size() < kThinkingWindow;
      }
    }
    if (look.starved()) return false;
    if (!meant) return reject();
    confirm();
    return go(&Reader::read_after_call);
  }

  void confirm() {
    if (thinking_) end_thinking();
    attempt_.tentative = false;
    out_.call_events(std::exchange(attempt_.held, {}));
  }

  bool reject() {
    reread_ += input_.position - attempt_.origin;
    if (reread_ > kRereadFactor * attempt_.origin + kRereadAllowance) no_calls_before_ = input_.position;
    input_.position = attempt_.origin;
    write_word();
    return go(prose());
  }

  bool skip_broken_call() {
    input_.take_until_any("<");
    if (input_.exhausted()) return false;
    Look look(input_);
    if (look.sees(kEndCall) || look.sees(kCall)) return go(&Reader::read_after_call);
    return !look.starved() && !input_.take(1).empty();
  }

  bool read_after_call() {
    out_.space(input_.take_space());
    if (input_.exhausted()) return false;
    Look look(input_);
    const bool in_tags = attempt_.tagged;
    if (look.take(kEndCall)) {
      attempt_.tagged = false;
    } else if (!look.take(kEndFunction) && !look.take(kEndThink) && !take_separator(look)) {
      const bool another = in_tags && (look.sees("{") || look.sees(kFunction));
      if (look.starved()) return false;
      at_line_start_ = true;
      if (!another) return go(&Reader::read_answer);
      attempt_ = {.origin = input_.position, .tagged = true};
      return go(&Reader::choose_style);
    }
    look.commit();
    out_.call_tag();
    return true;
  }

  bool take_separator(Look& look) const {
    const bool expected = attempt_.tagged || syntax_.untagged_json;
    return expected && (look.take("}") || look.take("]") || look.take(",") || look.take(";"));
  }

  /// What was held is a call, the markup of one that never began, or prose.
  void settle_cut() {
    const bool in_attempt = step_ == &Reader::choose_style || step_ == &Reader::read_call || step_ == &Reader::judge;
    if (!in_attempt) {
      if (step_ != &Reader::read_after_call && step_ != &Reader::skip_broken_call) write_prose(input_.rest());
      return;
    }
    if (attempt_.started && (!attempt_.tentative || (thinking_ && step_ == &Reader::read_call))) return confirm();
    if (attempt_.tagged && !thinking_) return out_.call_tag();
    // Only the whole text can tell, so it is read as if it had ended, but without starting another call.
    input_.ended = true;
    no_calls_before_ = SIZE_MAX;
    const std::string_view after = trim(input_.rest());
    if (step_ == &Reader::judge && thinking_ && kEndCall.starts_with(after)) return confirm();
    input_.position = attempt_.origin;
    step_ = prose();
    run();
  }

  ReplySyntax syntax_;
  Input input_;
  ReplyWriter out_;
  Step step_;
  bool thinking_;
  bool at_line_start_;
  Attempt attempt_;
  size_t reread_ = 0;
  size_t no_calls_before_ = 0;
};

ReplyParser::ReplyParser(ReplySyntax syntax) : reader_(std::make_unique<Reader>(std::move(syntax))) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

Events ReplyParser::feed(std::string_view text) { return reader_->feed(text); }
Events ReplyParser::finish(bool cut_short) { return reader_->finish(cut_short); }

}  // namespace tandem::chat

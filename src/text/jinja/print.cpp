#include "text/jinja/print.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/containers.h"
#include "text/jinja/loop.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

class Representer {
 public:
  Text text() const { return out_.text(); }

  void write(const Value& value) {
    const Nesting nesting;
    switch (value.kind()) {
      case Kind::String: return write_string(value.text());
      case Kind::List: return write_items("[", value, "]");
      case Kind::Tuple: return write_items("(", value, value.length() == 1 ? ",)" : ")");
      case Kind::Keys: return write_items("dict_keys([", value, "])");
      case Kind::Values: return write_items("dict_values([", value, "])");
      case Kind::Items: return write_items("dict_items([", value, "])");
      case Kind::Dict: return write_entries(value.as<Dict>());
      case Kind::Namespace: return write_namespace(value.as<Dict>());
      default: out_ << trusted(describe(value));
    }
  }

 private:
  static std::string describe(const Value& value) {
    switch (value.kind()) {
      case Kind::Undefined: return "Undefined";
      case Kind::None: return "None";
      case Kind::Bool: return value.truthy() ? "True" : "False";
      case Kind::Integer:
        return value.exact() < 0 ? std::to_string(value.integer())
                                 : std::to_string(static_cast<uint64_t>(value.exact()));
      case Kind::Float: return represent_float(value.real());
      case Kind::Range: {
        const auto& range = value.as<Sequence>();
        if (range.step() == 1) return fmt::format("range({}, {})", range.start(), range.stop());
        return fmt::format("range({}, {}, {})", range.start(), range.stop(), range.step());
      }
      case Kind::Loop: return fmt::format("<LoopContext {}/{}>", value.as<Loop>().index(), value.length());
      default: return fmt::format("<{}>", value.type_name());
    }
  }

  void write_string(const Text& text) {
    const bool prefer_double = text.bytes().find('\'') != kNowhere && text.bytes().find('"') == kNowhere;
    const char* mark = prefer_double ? "\"" : "'";
    out_ << (text.markup() ? "Markup(" : "") << mark;
    write_escaped(out_, text.piece(), [prefer_double](char32_t code) -> std::string {
      switch (code) {
        case '\\': return "\\\\";
        case '\n': return "\\n";
        case '\r': return "\\r";
        case '\t': return "\\t";
        case '\'': return prefer_double ? "" : "\\'";
        default: return is_printable(code) ? "" : hex_escape(code);
      }
    });
    out_ << mark << (text.markup() ? ")" : "");
  }

  void write_items(const char* open, const Value& items, const char* close) {
    out_ << open;
    const char* separator = "";
    for (const Value& item : Cursor(items)) {
      out_ << std::exchange(separator, ", ");
      write(item);
    }
    out_ << close;
  }

  void write_entries(const Dict& dict) {
    out_ << "{";
    // By position and by copy: printing a loop runs its filter, which may change a namespace.
    for (size_t i = 0; i != dict.entries().size();) {
      if (i > 0) out_ << ", ";
      const Entry entry = dict.entries()[i++];
      write(entry.key);
      out_ << ": ";
      write(entry.value);
    }
    out_ << "}";
  }

  void write_namespace(const Dict& dict) {
    Heap::step(open_namespaces_.size());
    out_ << "<Namespace ";
    if (std::find(open_namespaces_.begin(), open_namespaces_.end(), &dict) != open_namespaces_.end()) {
      out_ << "{...}";
    } else {
      open_namespaces_.push_back(&dict);
      write_entries(dict);
      open_namespaces_.pop_back();
    }
    out_ << ">";
  }

  TextBuilder out_;
  std::vector<const Dict*> open_namespaces_;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is(Kind::String)) return value.text();
  return value.is(Kind::Undefined) || value.absent() ? Text() : represent(value);
}

Text represent(const Value& value) {
  Representer representer;
  representer.write(value);
  return representer.text();
}

std::string represent_float(double real) {
  if (std::isnan(real)) return "nan";
  // fmt finds the shortest digits, and turns to an exponent at the same sizes as Python does.
  std::string text = fmt::format("{}", real);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

Text escape(const Text& text) {
  if (text.markup()) return text;
  TextBuilder out;
  write_escaped(out, text.piece(), [](char32_t code) -> std::string {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return {};
    }
  });
  return out.text(true);
}

void write_escaped(TextBuilder& out, const Piece& text, const std::function<std::string(char32_t)>& replacement) {
  Heap::scan(text.size());
  size_t written = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = character_at(text.bytes(), at);
    if (const std::string escaped = replacement(next.code); !escaped.empty()) {
      out << text.sub(written, at - written) << Piece(escaped, text.sub(at, next.length).any_literal());
      written = at + next.length;
    }
    at += next.length;
  }
  out << text.sub(written);
}

}  // namespace tandem::jinja

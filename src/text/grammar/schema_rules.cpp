#include "text/grammar/schema_rules.h"

#include "base/text.h"
#include "text/grammar/array_rule.h"
#include "text/grammar/combinators.h"
#include "text/grammar/object_rule.h"
#include "text/grammar/shapes.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {
namespace {

enum class Notation { Json, Raw };

/// The spellings of the constants, other than strings, that a shape allows.
std::vector<std::string> constants_of(const Shape& shape, Notation notation) {
  std::vector<std::string> words;
  const auto add = [&](Types type, const char* json, const char* python) {
    if ((shape.types & type) == 0) return;
    words.emplace_back(json);
    // The templates print a parameter that is no array or object with Python's str().
    if (notation == Notation::Raw) words.emplace_back(python);
  };
  add(kNull, "null", "None");
  add(kTrue, "true", "True");
  add(kFalse, "false", "False");
  if ((shape.types & kNumber) == 0 || !shape.numbers) return words;
  for (const auto& [value, spelling] : *shape.numbers) {
    words.push_back(spelling);
    if (spelling.ends_with(".0")) words.push_back(spelling.substr(0, spelling.size() - 2));
  }
  return words;
}

class Builder {
 public:
  Builder(const ShapeTable& table, const std::optional<ParameterFraming>& framing, SchemaJob& job, Program& program)
      : table_(table), framing_(framing), job_(job), program_(program), quote_(program.add<Literal>("\"")) {}

  const Rule* build() {
    auto* root = program_.add<Choice>();
    for (const Shape& shape : table_.values[table_.root]) {
      framing_ ? root->add(object(shape, Notation::Raw)) : add_options(*root, shape, Notation::Json);
    }
    while (!unfilled_.empty()) {
      const Key key = unfilled_.back();
      unfilled_.pop_back();
      for (const Shape& shape : table_.values[key.first]) add_options(*values_[key], shape, key.second);
    }
    return root;
  }

 private:
  using Key = std::pair<SchemaId, Notation>;

  /// Null if no value fits. The rule gets its options later, so that there is no recursion.
  const Rule* value(SchemaId id, Notation notation) {
    if (table_.values[id].empty()) return nullptr;
    const auto [entry, is_new] = values_.try_emplace({id, notation});
    if (is_new) {
      entry->second = program_.add<Choice>();
      unfilled_.push_back(entry->first);
    }
    return entry->second;
  }

  void add_options(Choice& choice, const Shape& shape, Notation notation) {
    if (std::vector<std::string> words = constants_of(shape, notation); !words.empty()) {
      choice.add(program_.add<WordsRule>(std::move(words), Spelling::Raw));
    }
    if ((shape.types & kNumber) != 0 && !shape.numbers) {
      choice.add(program_.add<NumberRule>(shape.interval, (shape.types & kFraction) == 0));
    }
    if ((shape.types & kString) != 0) {
      choice.add(notation == Notation::Raw ? text(shape, Spelling::Raw)
                                           : sequence(program_, {quote_, text(shape, Spelling::Json), quote_}));
    }
    if ((shape.types & kArray) != 0) choice.add(array(shape));
    if ((shape.types & kObject) != 0) choice.add(object(shape, Notation::Json));
  }

  const Rule* text(const Shape& shape, Spelling spelling) {
    if (shape.strings) {
      return program_.add<WordsRule>(std::vector<std::string>(shape.strings->begin(), shape.strings->end()), spelling);
    }
    return program_.add<TextRule>(spelling == Spelling::Raw ? without_closing_tag(shape.texts) : shape.texts, spelling);
  }

  /// Raw text has no escapes, so it may not hold the tag that ends it.
  std::shared_ptr<const TextSet> without_closing_tag(const std::shared_ptr<const TextSet>& texts) {
    const std::string_view tag = trim(framing_->after_value);
    if (!untagged_) untagged_ = text_without(tag);
    if (texts->pattern() != any_text()) {
      try {
        Budget budget = job_.optional_budget.share();
        auto both =
            std::make_shared<TextSet>(intersect(*texts->pattern(), *untagged_, budget), texts->length(), budget);
        if (!both->empty()) return both;
        job_.relax("pattern", fmt::format("a parameter cannot hold {}", tag));
      } catch (const Error& error) {
        job_.relax("pattern", error.what());
      }
    }
    return std::make_shared<TextSet>(untagged_, texts->length(), job_.budget);
  }

  const Rule* array(const Shape& shape) {
    std::vector<const Rule*> items;
    for (size_t i = 0; i <= shape.first_items.size(); ++i) items.push_back(value(shape.item(i), Notation::Json));
    return program_.add<ArrayRule>(std::move(items), shape.item_count);
  }

  const Rule* object(const Shape& shape, Notation notation) {
    std::vector<ObjectRule::Member> members;
    members.reserve(shape.properties.size());
    for (const auto& [name, id] : shape.properties) {
      members.push_back({name, member_value(id, notation), shape.required.contains(name)});
    }
    const Rule* other = member_value(shape.other_properties, notation);
    return program_.add<ObjectRule>(notation == Notation::Raw ? framing_ : std::nullopt, std::move(members), other,
                                    shape.property_count);
  }

  const Rule* member_value(SchemaId id, Notation notation) {
    const Rule* rule = value(id, notation);
    if (rule == nullptr) return nullptr;
    if (notation == Notation::Json) return sequence(program_, {json_gap(), rule, json_gap()});
    return sequence(program_, {program_.add<Literal>(framing_->after_name.substr(1)), rule,
                               program_.add<Literal>(framing_->after_value)});
  }

  const ShapeTable& table_;
  std::optional<ParameterFraming> framing_;
  SharedPattern untagged_;
  SchemaJob& job_;
  Program& program_;
  const Rule* quote_;
  std::map<Key, Choice*> values_;
  std::vector<Key> unfilled_;
};

}  // namespace

const Rule* compile_schema(const Json& schema, SchemaJob& job, Program& program, const CallFraming* call) {
  const Schema parts = read_schema(schema, job);
  ShapeTable table = merge_shapes(parts, call != nullptr ? kObject : kAllTypes, job);
  separate_branches(table, job);
  prune_shapes(table, job.budget);
  if (table.values[table.root].empty()) {
    fail("no {} satisfies the schema; look for keywords that contradict each other, or recursion without an end",
         call != nullptr ? "object" : "value");
  }
  return Builder(table, call != nullptr ? call->parameters : std::nullopt, job, program).build();
}

}  // namespace tandem::grammar

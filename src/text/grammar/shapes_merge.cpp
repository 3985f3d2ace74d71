#include <algorithm>
#include <cmath>

#include "text/grammar/interner.h"
#include "text/grammar/shapes.h"

namespace tandem::grammar {
namespace {

constexpr size_t kStepsPerShape = 32;

void narrow(Count& count, Count other) { count = {std::max(count.min, other.min), std::min(count.max, other.max)}; }

size_t steps_for(const std::string& text) { return 2 + text.size() / 16; }

/// Parts that must all hold, and the choices among them that have yet to be made.
struct Conjunction {
  std::set<SchemaId> ids;
  Types types = kAllTypes;
  std::vector<const Branches*> open_choices;
  std::map<const Branches*, size_t> exclusive_branches;
};

class Merger {
 public:
  Merger(const Schema& schema, SchemaJob& job) : schema_(schema), job_(job) {}

  ShapeTable merge(Types root_types) {
    wanted_.intern({});
    wanted_.intern_one(kNothing);
    ShapeTable table;
    std::vector<Shape> root = shapes_of({schema_.root}, root_types);
    for (uint32_t id = 0; id < wanted_.size(); ++id) {
      table.values.push_back(shapes_of({wanted_[id].begin(), wanted_[id].end()}, kAllTypes));
    }
    table.root = wanted_.size();
    table.values.push_back(std::move(root));
    return table;
  }

 private:
  using Parts = std::vector<const Subschema*>;

  /// The id of the value that satisfies what `pick` gives for every part. It is merged later.
  template <class Pick>
  SchemaId value_for(const Parts& parts, const Pick& pick) {
    job_.budget.spend(1 + parts.size());
    std::vector<SchemaId> ids;
    for (const Subschema* part : parts) ids.push_back(pick(*part));
    std::erase(ids, kAnything);
    sort_unique(ids);
    return !ids.empty() && ids.front() == kNothing ? kNothing : wanted_.intern(ids);
  }

  void include(Conjunction& conjunction, std::vector<SchemaId> pending) {
    while (!pending.empty()) {
      job_.budget.spend(2);
      const SchemaId id = pending.back();
      pending.pop_back();
      if (!conjunction.ids.insert(id).second) continue;
      const Subschema& part = schema_.parts[id];
      conjunction.types &= part.types;
      pending.insert(pending.end(), part.all_of.begin(), part.all_of.end());
      for (const Branches& choice : part.choices) conjunction.open_choices.push_back(&choice);
    }
  }

  std::vector<Shape> shapes_of(std::vector<SchemaId> ids, Types types) {
    std::vector<Shape> shapes;
    std::vector<Conjunction> pending = {{.types = types}};
    include(pending.front(), std::move(ids));
    while (!pending.empty()) {
      Conjunction conjunction = std::move(pending.back());
      pending.pop_back();
      if (conjunction.types == 0) continue;
      if (conjunction.open_choices.empty()) {
        shapes.push_back(merged(std::move(conjunction), types != kAllTypes));
        continue;
      }
      const Branches* choice = conjunction.open_choices.back();
      conjunction.open_choices.pop_back();
      for (size_t i = 0; i < choice->schemas.size(); ++i) {
        job_.budget.spend(8 + 4 * conjunction.ids.size());
        Conjunction& branch = pending.emplace_back(conjunction);
        if (choice->exclusive) branch.exclusive_branches[choice] = i;
        include(branch, {choice->schemas[i]});
      }
    }
    return shapes;
  }

  Shape merged(Conjunction conjunction, bool names_types) {
    job_.budget.spend(kStepsPerShape);
    Parts parts;
    Types hinted = 0;
    for (const SchemaId id : conjunction.ids) {
      parts.push_back(&schema_.parts[id]);
      hinted |= parts.back()->hinted_types;
      names_types = names_types || parts.back()->names_types;
    }
    Shape shape;
    shape.exclusive_branches = std::move(conjunction.exclusive_branches);
    shape.valid_types = conjunction.types;
    // Whoever lists properties and no type wants an object, though any number would be valid.
    shape.types = names_types || hinted == 0 ? conjunction.types : conjunction.types & hinted;
    if ((shape.valid_types & kNumber) != 0) merge_numbers(parts, shape);
    if ((shape.valid_types & kString) != 0) merge_strings(parts, shape);
    if ((shape.valid_types & kArray) != 0) merge_arrays(parts, shape);
    if ((shape.valid_types & kObject) != 0) merge_objects(parts, shape);
    return shape;
  }

  void merge_numbers(const Parts& parts, Shape& shape) {
    for (const Subschema* part : parts) {
      shape.interval.raise(part->interval.lower);
      shape.interval.cap(part->interval.upper);
      if (!part->numbers) continue;
      job_.budget.spend(4 * part->numbers->size());
      if (!shape.numbers) shape.numbers = part->numbers;
      std::erase_if(*shape.numbers, [&](const auto& entry) { return !part->numbers->contains(entry.first); });
    }
    const bool integers_only = (shape.valid_types & kFraction) == 0;
    if (shape.numbers) {
      std::erase_if(*shape.numbers, [&](const auto& entry) {
        return !shape.interval.contains(entry.first) || (integers_only && entry.first != std::floor(entry.first));
      });
    }
    if (shape.numbers ? shape.numbers->empty() : NumberRule(shape.interval, integers_only).empty()) {
      shape.types &= ~kNumber;
    }
  }

  void merge_strings(const Parts& parts, Shape& shape) {
    for (const Subschema* part : parts) {
      narrow(shape.length, part->length);
      shape.patterns.insert(shape.patterns.end(), part->patterns.begin(), part->patterns.end());
      if (!part->strings) continue;
      for (const std::string& text : *part->strings) job_.budget.spend(2 * steps_for(text));
      if (!shape.strings) shape.strings = part->strings;
      std::erase_if(*shape.strings, [&](const std::string& text) { return !part->strings->contains(text); });
    }
    shape.texts = texts_of(shape);
    if (shape.strings)
      std::erase_if(*shape.strings, [&](const std::string& text) { return !shape.texts->contains(text); });
    if (shape.strings ? shape.strings->empty() : shape.texts->empty()) shape.types &= ~kString;
  }

  std::shared_ptr<const TextSet> texts_of(const Shape& shape) {
    if (!shape.patterns.empty()) {
      try {
        Budget budget = job_.optional_budget.share();
        SharedPattern pattern = shape.patterns.front();
        for (size_t i = 1; i < shape.patterns.size(); ++i) pattern = intersect(*pattern, *shape.patterns[i], budget);
        return std::make_shared<TextSet>(pattern, shape.length, budget);
      } catch (const Error& error) {
        job_.relax("pattern", fmt::format("together with the formats and lengths beside it, {}", error.what()));
      }
    }
    return std::make_shared<TextSet>(any_text(), shape.length, job_.budget);
  }

  void merge_arrays(const Parts& parts, Shape& shape) {
    size_t listed = 0;
    for (const Subschema* part : parts) {
      narrow(shape.item_count, part->item_count);
      listed = std::max(listed, part->first_items.size());
    }
    for (size_t i = 0; i < listed; ++i) {
      shape.first_items.push_back(value_for(parts, [&](const Subschema& part) { return part.item(i); }));
    }
    shape.other_items = value_for(parts, [](const Subschema& part) { return part.other_items; });
  }

  void merge_objects(const Parts& parts, Shape& shape) {
    bool lists = false;
    bool mentions_others = false;
    const auto add = [&](const std::string& name) {
      job_.budget.spend(2 * steps_for(name));
      const auto [entry, is_new] = shape.properties.try_emplace(name);
      if (is_new) entry->second = value_for(parts, [&](const Subschema& part) { return part.property(name); });
    };
    for (const Subschema* part : parts) {
      narrow(shape.property_count, part->property_count);
      for (const auto& entry : part->properties) add(entry.first);
      for (const std::string& name : part->required) add(*shape.required.insert(name).first);
      lists = lists || part->lists_properties;
      mentions_others = mentions_others || part->mentions_other_properties;
    }
    const bool listed_suffice = shape.properties.size() >= shape.property_count.min;
    shape.valid_other_properties = value_for(parts, [](const Subschema& part) { return part.other_properties; });
    shape.other_properties = lists && !mentions_others && listed_suffice ? kNothing : shape.valid_other_properties;
  }

  const Schema& schema_;
  SchemaJob& job_;
  Interner<SchemaId> wanted_;  ///< For each value, the parts that it must satisfy.
};

}  // namespace

ShapeTable merge_shapes(const Schema& schema, Types root_types, SchemaJob& job) {
  return Merger(schema, job).merge(root_types);
}

}  // namespace tandem::grammar

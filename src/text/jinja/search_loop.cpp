// Templates such as gpt-oss's ask, for each message, whether any later one passes a test:
//
//   {% for later in messages[loop.index:] %}{% if TEST %}{% set flag.found = true %}{% endif %}{% endfor %}
//
// Run as written, that takes quadratic time. One pass over a list gives the answer for all of its tails.

#include <algorithm>

#include "text/jinja/interpreter.h"

namespace tandem::jinja {
namespace {

bool is_constant(const Expression& expression) {
  using enum Expression::Form;
  return expression.form == None || expression.form == Bool || expression.form == Integer || expression.form == String;
}

/// Whether a test is made only of constants, comparisons, the loop's item and that item's own fields.
bool reads_only_item(const Expression& test, const Expression& item) {
  using enum Expression::Form;
  const Nesting nesting;
  if (test.form == Name) return test.string == item.string;
  const bool is_field = (test.form == Attribute || test.form == Item) && test.operands[0]->form == Name;
  const bool compares =
      test.form == Chain && std::ranges::all_of(test.operators, [](Operator op) { return op >= Operator::Equal; });
  return (is_constant(test) || is_field || compares || test.form == Not) &&
         std::ranges::all_of(test.operands, [&](const Expression* part) { return reads_only_item(*part, item); });
}

/// The one branch of a loop that has the form above, or null.
const Branch* search_branch(const Statement& loop) {
  using enum Expression::Form;
  if (loop.recursive || loop.condition != nullptr || !loop.otherwise.empty() || loop.target->form != Name)
    return nullptr;
  if (loop.body.size() != 1 || loop.body[0]->branches.size() != 1) return nullptr;
  const Branch& branch = loop.body[0]->branches[0];
  if (branch.body.size() != 1 || branch.body[0]->form != Statement::Form::Set) return nullptr;
  const Statement& set = *branch.body[0];
  const bool sets_flag = loop.loop == nullptr && set.target->form == Attribute && is_constant(*set.value) &&
                         set.target->operands[0]->string != loop.target->string;
  return sets_flag && reads_only_item(*branch.condition, *loop.target) ? &branch : nullptr;
}

/// Whether an item is a dictionary whose fields cannot change.
bool is_fixed_record(const Value& item) {
  if (!item.is(Kind::Dict)) return false;
  const Vector<Entry>& entries = item.as<Dict>().entries();
  Heap::step(entries.size());
  return std::ranges::all_of(entries, [](const Entry& entry) { return entry.value.kind() <= Kind::Dict; });
}

}  // namespace

/// Runs a loop of the form above. Returns false, with nothing changed, for any other.
bool Interpreter::run_search(const Statement& loop, const Value& items, const Handle& frame, TextBuilder& out) {
  const Branch* branch = items.is(Kind::List) ? search_branch(loop) : nullptr;
  if (branch == nullptr) return false;
  const Sequence& list = items.as<Sequence>();
  const Handle inner = enter(loop.scope, frame);
  Search& search = searches_[&loop];
  if (search.items.absent() || !list.is_tail_of(search.items.as<Sequence>())) {
    Search found{items};
    for (size_t index = 0; index < list.size(); ++index) {
      if (!is_fixed_record(list[index])) return false;
      assign(*loop.target, list[index], inner);
      if (evaluate(*branch->condition, inner).truthy()) found.shortest_tail = list.size() - index;
    }
    search = std::move(found);
  }
  if (list.size() >= search.shortest_tail) run(branch->body, inner, out);
  return true;
}

}  // namespace tandem::jinja

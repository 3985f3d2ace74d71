#include <algorithm>

#include "text/grammar/shapes.h"

namespace tandem::grammar {
namespace {

/// Finds the values that are possible: first those with a scalar, then those that need only such values, and so on.
class Pruner {
 public:
  Pruner(ShapeTable& table, Budget& budget) : table_(table), budget_(budget), possible_(table.values.size()) {}

  void prune() {
    std::vector<std::vector<SchemaId>> users = find_users();
    std::set<SchemaId> pending;
    for (SchemaId id = 0; id < possible_.size(); ++id) pending.insert(id);
    while (!pending.empty()) {
      // Values are mostly numbered before those within them, so the last is the likeliest to be decided.
      const SchemaId id = pending.extract(std::prev(pending.end())).value();
      const std::vector<Shape>& shapes = table_.values[id];
      if (possible_[id] ||
          std::none_of(shapes.begin(), shapes.end(), [&](const Shape& s) { return types_of(s) != 0; })) {
        continue;
      }
      possible_[id] = true;
      pending.insert(users[id].begin(), users[id].end());
    }
    for (std::vector<Shape>& shapes : table_.values) {
      for (Shape& shape : shapes) {
        shape.types = types_of(shape);
        shape.item_count.max = longest_array(shape);
      }
      std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
    }
  }

 private:
  std::vector<std::vector<SchemaId>> find_users() const {
    std::vector<std::vector<SchemaId>> users(possible_.size());
    for (SchemaId id = 0; id < possible_.size(); ++id) {
      for (const Shape& shape : table_.values[id]) {
        for (const SchemaId item : shape.first_items) users[item].push_back(id);
        for (const auto& entry : shape.properties) users[entry.second].push_back(id);
        users[shape.other_items].push_back(id);
        users[shape.other_properties].push_back(id);
      }
    }
    return users;
  }

  Types types_of(const Shape& shape) {
    budget_.spend(1 + (shape.first_items.size() + shape.properties.size()) / 2);
    Types types = shape.types;
    if (longest_array(shape) < shape.item_count.min) types &= ~kArray;
    if (!has_object(shape)) types &= ~kObject;
    return types;
  }

  uint64_t longest_array(const Shape& shape) const {
    for (uint64_t i = 0; i <= shape.first_items.size(); ++i) {
      if (!possible_[shape.item(i)]) return std::min(i, shape.item_count.max);
    }
    return shape.item_count.max;
  }

  bool has_object(const Shape& shape) const {
    uint64_t usable = 0;
    for (const auto& [name, value] : shape.properties) {
      if (!possible_[value] && shape.required.contains(name)) return false;
      usable += possible_[value] ? 1 : 0;
    }
    const uint64_t most = std::min(shape.property_count.max, possible_[shape.other_properties] ? kUnbounded : usable);
    return std::max<uint64_t>(shape.property_count.min, shape.required.size()) <= most;
  }

  ShapeTable& table_;
  Budget& budget_;
  std::vector<bool> possible_;
};

}  // namespace

void prune_shapes(ShapeTable& table, Budget& budget) { Pruner(table, budget).prune(); }

}  // namespace tandem::grammar

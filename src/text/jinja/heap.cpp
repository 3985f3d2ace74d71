#include "text/jinja/heap.h"

#include "base/text.h"

namespace tandem::jinja {

Heap::Heap(const Limits& limits)
    : limits_(limits),
      steps_left_(limits.steps),
      bytes_left_(limits.allocated_bytes),
      outer_(std::exchange(current, this)) {}

Heap::~Heap() {
  // The extra reference keeps every object in the list while the cycles are cut.
  for (Object* object = live_; object != nullptr; object = object->next_) ++object->references_;
  for (Object* object = live_; object != nullptr; object = object->next_) object->clear();
  while (live_ != nullptr) delete std::exchange(live_, live_->next_);
  current = outer_;
}

void Heap::require(uint64_t count, uint64_t size) {
  const auto bytes = checked_multiply(count, size);
  if (!bytes || *bytes > current->bytes_left_) {
    fail("rendering needs more than {} of memory; shorten the conversation or correct the template",
         format_bytes(current->limits_.allocated_bytes));
  }
}

void Heap::take(uint64_t count, uint64_t size) {
  require(count, size);
  current->bytes_left_ -= count * size;
}

void Heap::out_of_steps() const {
  fail("rendering takes more than {} steps; shorten the conversation or correct the template", limits_.steps);
}

void Heap::too_deep() const {
  fail("calls or values are nested more than {} deep; flatten the data or correct the template", limits_.depth);
}

void Heap::dispose(Object* object) {
  (object->previous_ != nullptr ? object->previous_->next_ : live_) = object->next_;
  if (object->next_ != nullptr) object->next_->previous_ = object->previous_;
  object->next_ = std::exchange(dead_, object);
  if (std::exchange(disposing_, true)) return;
  while (dead_ != nullptr) {
    const Object* first = std::exchange(dead_, dead_->next_);
    bytes_left_ += first->bytes_;
    delete first;
  }
  disposing_ = false;
}

void Object::enlist(size_t bytes) {
  bytes_ = bytes;
  next_ = std::exchange(Heap::current->live_, this);
  if (next_ != nullptr) next_->previous_ = this;
}

}  // namespace tandem::jinja

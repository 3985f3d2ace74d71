#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "text/jinja/template.h"

namespace tandem::jinja {

class Object;

/// Owns the objects of one rendering and holds it to its limits. While it lives, it is its thread's current heap.
///
/// Objects are counted by reference and freed in a loop, so a long chain of them needs no stack. Those that cycles
/// keep alive go when the heap does.
class Heap {
 public:
  explicit Heap(const Limits& limits);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  static void step(uint64_t count = 1) {
    if (count > current->steps_left_) current->out_of_steps();
    current->steps_left_ -= count;
  }
  /// Charges steps for reading or writing `bytes` of text.
  static void scan(uint64_t bytes) { step(1 + bytes / 16); }

  /// Throws unless `count` more elements of `size` bytes would fit the memory limit.
  static void require(uint64_t count, uint64_t size);
  static void take(uint64_t count, uint64_t size);
  static void give_back(uint64_t bytes) { current->bytes_left_ += bytes; }

 private:
  friend class Object;
  friend class Handle;
  friend class Nesting;

  [[noreturn]] void out_of_steps() const;
  [[noreturn]] void too_deep() const;
  void dispose(Object* object);

  static inline thread_local Heap* current = nullptr;

  Limits limits_;
  uint64_t steps_left_;
  uint64_t bytes_left_;
  size_t depth_ = 0;
  Heap* outer_;
  Object* live_ = nullptr;
  Object* dead_ = nullptr;
  bool disposing_ = false;
};

/// Charges one step, and holds one level of the depth limit while it lives. Every recursive function has one.
class Nesting {
 public:
  Nesting() {
    Heap::step();
    if (Heap::current->depth_ >= Heap::current->limits_.depth) Heap::current->too_deep();
    ++Heap::current->depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --Heap::current->depth_; }
};

/// An allocator that counts against the current heap's limit.
template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class Other>
  Metered(const Metered<Other>& /*other*/) {}

  T* allocate(size_t count) {
    Heap::take(count, sizeof(T[1]));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) {
    Heap::give_back(count * sizeof(T[1]));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Metered&) const = default;
};

template <class T>
using Vector = std::vector<T, Metered<T>>;

/// The base of everything that a Handle counts references to.
class Object {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

 protected:
  Object() = default;

 private:
  friend class Heap;
  friend class Handle;

  /// Destroys the contents, and so drops their references.
  virtual void clear() = 0;
  void enlist(size_t bytes);

  size_t references_ = 1;
  size_t bytes_ = 0;
  Object* previous_ = nullptr;
  Object* next_ = nullptr;
};

/// A counted reference to an object on the current heap. Its holder knows the type.
class Handle {
 public:
  Handle() = default;
  Handle(const Handle& other) : object_(other.object_) {
    if (object_ != nullptr) ++object_->references_;
  }
  Handle(Handle&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Handle() {
    if (object_ != nullptr && --object_->references_ == 0) Heap::current->dispose(object_);
  }

  /// `unmetered` is how many bytes the contents own that no Metered allocator has counted.
  template <class T>
  static Handle make(T contents, size_t unmetered = 0) {
    Heap::take(1, sizeof(Box<T>) + unmetered);
    Handle handle;
    handle.object_ = new Box<T>(std::move(contents));
    handle.object_->enlist(sizeof(Box<T>) + unmetered);
    return handle;
  }

  template <class T>
  T& as() const {
    return *static_cast<Box<T>*>(object_)->contents;
  }

  bool is_only_reference() const { return object_ != nullptr && object_->references_ == 1; }
  explicit operator bool() const { return object_ != nullptr; }
  bool operator==(const Handle&) const = default;

 private:
  template <class T>
  struct Box final : Object {
    explicit Box(T&& value) : contents(std::move(value)) {}
    void clear() override { contents.reset(); }
    std::optional<T> contents;
  };

  Object* object_ = nullptr;
};

}  // namespace tandem::jinja

#pragma once

#include <boost/context/detail/fcontext.hpp>

#include "base/os/memory.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#include <sanitizer/common_interface_defs.h>
#define TANDEM_FOR_ASAN(call) call
#endif
#endif
#ifndef TANDEM_FOR_ASAN
#define TANDEM_FOR_ASAN(call)
#endif

namespace tandem::simulator {

/// Boost's own fiber class tells AddressSanitizer of its switches only in a slow build that no distribution ships.
class Fiber {
 public:
  /// `body` never returns.
  explicit Fiber(void (*body)())
      : body_(body), own_(boost::context::detail::make_fcontext(stack_.data() + stack_top(), stack_top(), start)) {}

  void resume() {
    TANDEM_FOR_ASAN(void* saved = nullptr; __sanitizer_start_switch_fiber(&saved, stack_.data(), kStackBytes));
    own_ = boost::context::detail::jump_fcontext(own_, this).fctx;
    TANDEM_FOR_ASAN(__sanitizer_finish_switch_fiber(saved, nullptr, nullptr));
  }

  void yield() {
    TANDEM_FOR_ASAN(void* saved = nullptr; __sanitizer_start_switch_fiber(&saved, caller_stack_, caller_bytes_));
    caller_ = boost::context::detail::jump_fcontext(caller_, nullptr).fctx;
    TANDEM_FOR_ASAN(__sanitizer_finish_switch_fiber(saved, &caller_stack_, &caller_bytes_));
  }

 private:
  static constexpr size_t kStackBytes = size_t{192} << 10;

  /// Staggered, or the tops of all stacks would compete for the same lines of the cache.
  size_t stack_top() const { return kStackBytes - stagger_; }

  static size_t next_stagger() {
    static size_t made = 0;
    return made++ * 576 % 32768;
  }

  static void start(boost::context::detail::transfer_t transfer) {
    auto& self = *static_cast<Fiber*>(transfer.data);
    TANDEM_FOR_ASAN(__sanitizer_finish_switch_fiber(nullptr, &self.caller_stack_, &self.caller_bytes_));
    self.caller_ = transfer.fctx;
    self.body_();
  }

  Region stack_{kStackBytes, "a fiber's stack"};
  size_t stagger_ = next_stagger();
  void (*body_)();
  boost::context::detail::fcontext_t own_, caller_ = nullptr;
  [[maybe_unused]] const void* caller_stack_ = nullptr;
  [[maybe_unused]] size_t caller_bytes_ = 0;
};

}  // namespace tandem::simulator

#pragma once

#include "base/os/windows/api.h"

namespace tandem::win {

/// A handle for one read of an open file, borrowed from that file's pool. Reads through a shared handle would wait for
/// each other. An overlapped handle avoids that, but needs an event, which under Wine costs more than a small read.
class ReadHandle {
 public:
  explicit ReadHandle(int file);
  ReadHandle(const ReadHandle&) = delete;
  ReadHandle& operator=(const ReadHandle&) = delete;
  ~ReadHandle();

  HANDLE get() const { return handle_; }

  /// Closes the pool. Call it before closing `file`, whose number may then go to another.
  static void close_all(int file);

 private:
  int file_;
  HANDLE handle_;
};

}  // namespace tandem::win

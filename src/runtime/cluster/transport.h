#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/cluster/message.h"

namespace tandem::cluster {

/// All that is asked of MPI. No call waits for another rank, and one thread at a time makes them.
class Transport {
 public:
  struct Arrival {
    size_t from;
    Message message;
  };

  /// Waits for all ranks to end theirs.
  virtual ~Transport() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  virtual void post(size_t to, Message message) = 0;
  /// Moves transfers on. Each rank's messages arrive in order.
  virtual std::optional<Arrival> poll() = 0;
  virtual bool is_transferring() const = 0;
};

// Each runtime defines these: that on Open MPI, and that of builds without it.
std::unique_ptr<Transport> open_transport();
/// For --version. Empty if there is none.
std::string_view wire_name();

}  // namespace tandem::cluster

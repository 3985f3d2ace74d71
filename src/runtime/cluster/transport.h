#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/cluster/message.h"

namespace tandem::cluster {

/// The calls that Link needs of MPI. None waits for another rank, and one thread at a time makes them.
class Transport {
 public:
  struct Arrival {
    size_t from;
    Message message;
  };

  /// Waits until all ranks destroy their transports.
  virtual ~Transport() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;

  virtual void post(size_t to, Message message) = 0;
  /// Advances transfers, and returns a message if one is complete. Each rank's messages arrive in order.
  virtual std::optional<Arrival> poll() = 0;
  virtual bool is_transferring() const = 0;
};

// Defined twice: on Open MPI, and for builds without it.
std::unique_ptr<Transport> open_transport();
/// The MPI library's name for --version. Empty in a build without MPI.
std::string_view transport_name();

}  // namespace tandem::cluster

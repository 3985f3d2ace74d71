#include <algorithm>
#include <array>
#include <climits>
#include <list>

#include <mpi.h>

#include "runtime/cluster/transport.h"

namespace tandem::cluster {
namespace {

void require(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("MPI failed: {}", text.data());
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int provided = 0;
    require(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    if (provided < MPI_THREAD_SERIALIZED)
      fail("this MPI library has no support for threads; use Open MPI's usual build");
    require(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    require(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    require(MPI_Comm_size(MPI_COMM_WORLD, &size_));
  }

  ~MpiTransport() override { MPI_Finalize(); }

  size_t rank() const override { return static_cast<size_t>(rank_); }
  size_t size() const override { return static_cast<size_t>(size_); }

  void post(size_t to, Message message) override {
    if (message.bytes.size() > INT_MAX) fail("a micro-batch is larger than MPI can send; use a smaller -ub");
    Transfer& transfer = sends_.emplace_back(Transfer{to, std::move(message)});
    std::vector<std::byte>& bytes = transfer.message.bytes;
    require(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, static_cast<int>(to),
                      static_cast<int>(transfer.message.topic), MPI_COMM_WORLD, &transfer.request));
  }

  std::optional<Arrival> poll() override {
    sends_.remove_if([](Transfer& transfer) { return is_done(transfer); });
    begin_receiving();
    for (auto transfer = receipts_.begin(); transfer != receipts_.end(); ++transfer) {
      if (std::ranges::find(receipts_, transfer->peer, &Transfer::peer) != transfer || !is_done(*transfer)) continue;
      Arrival arrival{transfer->peer, std::move(transfer->message)};
      receipts_.erase(transfer);
      return arrival;
    }
    return std::nullopt;
  }

  bool is_transferring() const override { return !sends_.empty() || !receipts_.empty(); }

 private:
  struct Transfer {
    size_t peer;
    Message message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static bool is_done(Transfer& transfer) {
    int done = 0;
    require(MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }

  /// A probe that finds nothing fetches what the next one finds.
  void begin_receiving() {
    int found = 0;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status;
    for (int attempt = 0; attempt < 2 && found == 0; ++attempt)
      require(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &handle, &status));
    if (found == 0) return;
    int size = 0;
    require(MPI_Get_count(&status, MPI_BYTE, &size));
    Message message{static_cast<Topic>(status.MPI_TAG), std::vector<std::byte>(static_cast<size_t>(size))};
    Transfer& transfer = receipts_.emplace_back(Transfer{static_cast<size_t>(status.MPI_SOURCE), std::move(message)});
    require(MPI_Imrecv(transfer.message.bytes.data(), size, MPI_BYTE, &handle, &transfer.request));
  }

  int rank_ = 0, size_ = 0;
  std::list<Transfer> sends_, receipts_;
};

}  // namespace

std::unique_ptr<Transport> open_transport() { return std::make_unique<MpiTransport>(); }

std::string_view transport_name() { return "MPI"; }

}  // namespace tandem::cluster

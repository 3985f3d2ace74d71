#include "weights/hub/download.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <fmt/ranges.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/os/file_lock.h"
#include "base/os/output_file.h"
#include "base/os/paths.h"
#include "base/progress.h"
#include "base/sizes.h"
#include "base/text.h"
#include "weights/formats/gguf_header.h"
#include "weights/hub/cache.h"
#include "weights/hub/scan.h"
#include "weights/hub/shared_files.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLeastWithProgress = 8 * kMiB;  // For files outside LFS, which are seldom worth a line.

// The sizes at which a download's header is looked at. The architecture comes first, and the tensors' types follow the
// vocabulary.
constexpr std::array<uint64_t, 2> kPreviewSizes{kMiB, 32 * kMiB};

bool is_complete(const fs::path& path, const RemoteFile& file) {
  std::error_code error;
  return fs::file_size(path, error) == file.size && !error;
}

uint64_t bytes_to_fetch(const fs::path& path, const RemoteFile& file) {
  if (is_complete(path, file)) return 0;
  std::error_code error;
  const uint64_t partial = fs::file_size(path.string() + ".part", error);
  return error || partial > file.size ? file.size : file.size - partial;
}

/// Replaces any link whose target has been deleted. Where links cannot be made, the file is downloaded after all.
void link_to_shared_copy(const Listing& listing, const RemoteFile& file, const fs::path& path) {
  const std::optional<fs::path> copy = is_complete(path, file) ? std::nullopt : find_shared_copy(listing, file);
  if (!copy) return;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::ignore = delete_file(path);
  if (!link_file(*copy, path)) log::info("using {} from Hugging Face's cache, at {}", quote(file.path), copy->string());
}

void report(const Client& client, const RemoteFile& file, uint64_t done) {
  if (client.observer().on_progress) client.observer().on_progress({file.path, file.checksum, done, file.size});
}

/// An OutputFile waits for another writer too, but cannot be cancelled and tells of no progress.
void follow_other_writer(const Client& client, const RemoteFile& file, const fs::path& path) {
  constexpr std::chrono::milliseconds kPollInterval{100};
  const fs::path partial = path.string() + std::string(kPartSuffix);
  while (client.observer().is_cancelled && is_being_written(partial)) {
    report(client, file, size_of_file(partial).value_or(0));
    client.pause(kPollInterval);
  }
}

/// Where the body of a response starts within the file.
std::optional<int64_t> start_of(const Response& response) {
  if (response.status != 206) return 0;
  std::string_view range = response.header("content-range");
  range.remove_prefix(std::min(range.find_first_of("0123456789"), range.size()));
  return parse_integer(range.substr(0, range.find('-')));
}

Url url_of(const Client& client, const Listing& listing, const RemoteFile& file) {
  return client.url(fmt::format("/{}/resolve/{}/{}", listing.repository, listing.revision, encode_path(file.path)));
}

constexpr std::string_view kNotServed =
    "the hub lists the file, but does not serve it; try again, and check any mirror in HF_ENDPOINT";

/// Ends a response that has more than was asked for.
class HasEnough : public std::exception {};

std::string get_range(Client& client, const Url& url, uint64_t first, uint64_t count) {
  std::string bytes;
  std::optional<uint64_t> unwanted;  // A server that ignores Range sends the whole file.
  const auto receive = [&](const Response& response, std::string_view piece) {
    if (!unwanted) {
      const std::optional<int64_t> start = start_of(response);
      if (!start || std::cmp_greater(*start, first))
        fail<TransientError>("the server sent the wrong part of it; try again");
      unwanted = first - static_cast<uint64_t>(*start);
    }
    const size_t skipped = std::min<uint64_t>(*unwanted, piece.size());
    *unwanted -= skipped;
    bytes += piece.substr(skipped);
    if (bytes.size() > count) throw HasEnough();
  };
  try {
    const Response response =
        client.get({.url = url, .first_byte = first, .last_byte = first + count - 1, .receive = receive});
    if (!response.succeeded()) client.reject(response, kNotServed);
  } catch (const HasEnough&) {
    bytes.resize(count);
  }
  if (bytes.size() < count)
    fail<TransientError>("it ended with {} missing; try again", format_bytes(count - bytes.size()));
  return bytes;
}

class Download {
 public:
  Download(Client& client, const Listing& listing, const RemoteFile& file, OutputFile& output,
           Architectures architectures, ProjectorTypes projector_types)
      : client_(client),
        file_(file),
        output_(output),
        architectures_(architectures),
        projector_types_(projector_types),
        subject_(fmt::format("{} of {}", quote(file.path), listing.repository)),
        url_(url_of(client, listing, file)) {}

  void run() {
    if (output_.size() > file_.size) output_.clear();
    report(client_, file_, output_.size());
    if (!client_.observer().on_progress && (file_.has_sha256() || file_.size >= kLeastWithProgress))
      progress_.emplace("downloading " + file_.path, file_.size, output_.size());
    hash_partial_file();
    const bool resumed = output_.size() > 0;
    if (fetch_and_verify()) return;
    if (resumed) {
      end_progress_line();
      log::warn("what an earlier attempt left of {} was damaged; starting over", subject_);
      if (fetch_and_verify()) return;
    }
    fail<HubError>(
        "verifying {} failed: it does not match its checksum and was discarded; try again, and check any proxy or "
        "mirror",
        subject_);
  }

 private:
  /// The hub gives the SHA-256 of a large file, and git's blob id of a small one.
  Hasher new_hasher() const {
    Hasher hasher(file_.has_sha256() ? "SHA256" : "SHA1");
    if (!file_.has_sha256()) hasher.add(fmt::format("blob {}", file_.size) + '\0');
    return hasher;
  }

  void end_progress_line() {
    if (progress_) progress_->end_line();
  }

  void hash_partial_file() {
    const InputFile partial(output_.partial_path());
    std::string piece;
    for (uint64_t done = 0; done < output_.size(); done += piece.size()) {
      piece.resize(std::min(kMiB, output_.size() - done));
      partial.read(done, std::as_writable_bytes(std::span(piece)));
      hasher_.add(piece);
    }
  }

  void start_over() {
    output_.clear();
    hasher_ = new_hasher();
  }

  bool fetch_and_verify() {
    Retries retries(client_, kUsualRetries);
    uint64_t furthest = output_.size();
    while (output_.size() < file_.size) {
      try {
        in_step("downloading " + subject_, [&] { attempt(); });
      } catch (const TransientError& error) {
        if (output_.size() == file_.size) break;
        if (output_.size() > furthest) retries.reset();
        furthest = std::max(furthest, output_.size());
        end_progress_line();
        retries.wait_or_throw(error);
      }
    }
    if (file_.checksum.empty() || to_hex(hasher_.finish()) == file_.checksum) return true;
    start_over();
    return false;
  }

  void attempt() {
    const uint64_t offset = output_.size();
    bool started = false;
    const auto receive = [&](const Response& response, std::string_view piece) {
      if (!std::exchange(started, true)) align_with(response);
      append(piece);
    };
    const Response response = client_.get({.url = url_, .first_byte = offset, .receive = receive});
    if (response.status == 416 && offset > 0) {
      start_over();
      fail<TransientError>("the server cannot resume it; try again");
    }
    if (!response.succeeded()) client_.reject(response, kNotServed);
    if (output_.size() < file_.size) {
      fail<TransientError>("it ended with {} missing; try again", format_bytes(file_.size - output_.size()));
    }
  }

  /// A server that ignores Range sends the whole file.
  void align_with(const Response& response) {
    const std::optional<int64_t> start = start_of(response);
    if (start == static_cast<int64_t>(output_.size())) return;
    start_over();
    if (start != 0) fail<TransientError>("the server sent the wrong part of it; try again");
  }

  void append(std::string_view piece) {
    if (piece.size() > file_.size - output_.size()) {
      start_over();
      fail<HubError>("the server sent more than the {} that it should have; try again, and check any proxy or mirror",
                     format_bytes(file_.size));
    }
    output_.append(std::as_bytes(std::span(piece)));
    hasher_.add(piece);
    if (progress_) progress_->update(output_.size());
    report(client_, file_, output_.size());
    while (previews_ < kPreviewSizes.size() && output_.size() >= std::min(kPreviewSizes[previews_], file_.size)) {
      ++previews_;
      if (!architectures_.empty()) require_runnable(formats::preview_gguf(output_.partial_path()));
      if (!projector_types_.empty()) require_usable(formats::preview_gguf(output_.partial_path()).projector_type);
    }
  }

  void require_usable(const std::string& projector_type) {
    if (projector_type.empty() || std::ranges::count(projector_types_, projector_type) > 0) return;
    start_over();
    fail<UnusableProjector>("{} is not downloaded, since its type {} is not supported", subject_,
                            quote(projector_type));
  }

  void require_runnable(const formats::GgufPreview& preview) {
    const bool is_known = preview.architecture.empty() || std::ranges::count(architectures_, preview.architecture) > 0;
    if (is_known && preview.unsupported_type.empty()) return;
    start_over();
    if (is_known) {
      fail("{} is not downloaded, since its weight type {} is not supported; choose another quant, such as Q4_K_M",
           subject_, preview.unsupported_type);
    }
    fail("{} is not downloaded, since its architecture {} is not supported; use a model of one of these: {}", subject_,
         quote(preview.architecture), fmt::join(architectures_, ", "));
  }

  Client& client_;
  const RemoteFile& file_;
  OutputFile& output_;
  Architectures architectures_;
  ProjectorTypes projector_types_;
  size_t previews_ = 0;
  std::string subject_;
  Url url_;
  Hasher hasher_ = new_hasher();
  std::optional<Progress> progress_;
};

}  // namespace

void download_files(Client& client, const Listing& listing, std::span<const std::string> paths, const fs::path& folder,
                    Architectures architectures, ProjectorTypes projector_types) {
  for (const std::string& path : paths) link_to_shared_copy(listing, listing.files.at(path), folder / path);
  for (size_t i = 0; i < paths.size(); ++i) {
    const RemoteFile& file = listing.files.at(paths[i]);
    const fs::path path = folder / file.path;
    follow_other_writer(client, file, path);
    if (is_complete(path, file)) {
      report(client, file, file.size);
      continue;
    }
    OutputFile output(path, OutputFile::Partial::Resume);
    if (is_complete(path, file)) continue;  // Another process finished it while this one waited.

    uint64_t following = 0;
    for (const std::string& later : paths.subspan(i + 1))
      following += bytes_to_fetch(folder / later, listing.files.at(later));
    output.require_space(file.size + following);
    if (file.checksum.empty())
      log::warn("the hub gives no checksum for {}; only its size is checked", quote(file.path));
    Download(client, listing, file, output, architectures, projector_types).run();
    output.commit();
  }
  for (const std::string& path : paths) {
    if (!is_complete(folder / path, listing.files.at(path)))
      fail("{} of {} was removed during the download; pull it again", quote(path), listing.repository);
  }
}

std::string download_range(Client& client, const Listing& listing, const RemoteFile& file, uint64_t first,
                           uint64_t count) {
  std::string bytes;
  for (Retries retries(client, kUsualRetries); bytes.size() < count;) {
    try {
      in_step(fmt::format("downloading the header of {} of {}", quote(file.path), listing.repository),
              [&] { bytes = get_range(client, url_of(client, listing, file), first, count); });
    } catch (const TransientError& error) {
      retries.wait_or_throw(error);
    }
  }
  return bytes;
}

}  // namespace tandem::hub

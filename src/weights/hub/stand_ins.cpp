#include "weights/hub/stand_ins.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "base/log.h"
#include "base/os/sparse_file.h"
#include "base/sizes.h"
#include "base/text.h"
#include "weights/convert/convert.h"
#include "weights/formats/gguf_header.h"
#include "weights/formats/gguf_layout.h"
#include "weights/formats/gguf_writer.h"
#include "weights/formats/safetensors.h"
#include "weights/hub/cache.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFirstHeadBytes = 64 * kKiB;

/// Each attempt parses the header again, so even the late steps grow in proportion.
uint64_t next_head_bytes(uint64_t bytes) { return bytes + std::clamp(2 * kMiB, bytes / 4, 3 * bytes); }

bool holds_whole_header(const fs::path& path, std::string_view head) {
  if (path.extension() != ".safetensors") return !formats::ends_inside_gguf_header(path);
  uint64_t length = 0;
  std::memcpy(&length, head.data(), std::min(sizeof length, head.size()));
  return length > formats::kLargestHeader || sizeof length + length <= head.size();
}

/// Zeros are no valid RoPE divisors or n-gram hash constants. Both are small.
bool needs_values(const formats::Tensor& tensor) {
  return (tensor.name == formats::kRopeDivisors || tensor.type == quant::Type::I64) && tensor.bytes() <= 64 * kKiB;
}

/// The user may paste it, and the repository's owner chose it.
std::string as_shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

void write_at(const fs::path& path, uint64_t offset, const std::string& bytes) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(offset));
  if (!file.write(bytes.data(), std::ssize(bytes)).flush()) fail_io("write", path, last_os_error());
}

}  // namespace

StandIns::StandIns(const ModelSource& source, Patience patience, const std::function<bool()>& is_cancelled)
    : client_(source.token, {.is_cancelled = is_cancelled}), wants_projector_(!source.projector_types.empty()) {
  Reference reference = parse_reference(source.repository);
  if (source.is_draft) reference.role = Role::Draft;
  listing_ = list_repository(client_, reference.repository, patience);
  RemoteModel chosen = choose_model(listing_, reference, source.file);
  sets_ = find_models(listing_.paths());
  for (const GgufSet& set : sets_) {
    if (!is_named_as_head(set.paths.front())) models_.push_back({set});
  }
  if (chosen.gguf.paths.empty()) {
    const quant::Type own = convert::own_type(checkpoint());
    chosen.converted = chosen.converted.value_or(own);
    for (const quant::Type type : std::set{quant::Type::Q4_K, quant::Type::Q8_0, own}) {
      // A quant's name picks a GGUF before a conversion.
      if (!choose_by_quant(sets_, convert::output_type_name(type))) models_.push_back({.converted = type});
    }
  }
  const auto is_chosen = [&](const RemoteModel& model) {
    return model.gguf.paths == chosen.gguf.paths && model.converted == chosen.converted;
  };
  chosen_ = static_cast<size_t>(std::ranges::find_if(models_, is_chosen) - models_.begin());
  if (chosen_ == models_.size()) models_.push_back(std::move(chosen));
}

bool StandIns::is_picked_by_label(const RemoteModel& model) const {
  if (model.converted) return true;
  const std::string quant = quant_label(model.gguf.paths.front());
  const std::optional<GgufSet> named = choose_by_quant(sets_, quant);
  return !quant.empty() && named && named->paths == model.gguf.paths;
}

std::string StandIns::name_of(const RemoteModel& model) const {
  return is_picked_by_label(model) ? model.label() : model.gguf.paths.front();
}

std::string StandIns::flags_for(const RemoteModel& model) const {
  if (is_picked_by_label(model)) return fmt::format("-hf {}:{}", repository(), model.label());
  return fmt::format("-hf {} -hff {}", repository(), as_shell_word(model.gguf.paths.front()));
}

std::string StandIns::without_folders(std::string message) const {
  for (const char* name : {"model", "projectors", "checkpoint"}) {
    const std::string prefix = (folder_.path() / name / "").string();
    for (size_t at = message.find(prefix); at != std::string::npos; at = message.find(prefix, at))
      message.erase(at, prefix.size());
  }
  return message;
}

uint64_t StandIns::bytes_of(const RemoteModel& model) const {
  uint64_t bytes = 0;
  for (const std::string& path : model.gguf.paths)
    bytes += path == model.gguf.first_missing ? 0 : listing_.files.at(path).size;
  return bytes;
}

/// `head_bytes` is how much to fetch first, and becomes how much was enough.
void StandIns::make_file(const std::string& path, const fs::path& folder, uint64_t& head_bytes) {
  const RemoteFile& remote = listing_.files.at(path);
  const fs::path local = folder / path;
  make_private_folder(local.parent_path());
  std::string head;
  for (head_bytes = std::max(head_bytes, kFirstHeadBytes);; head_bytes = next_head_bytes(head_bytes)) {
    head += download_range(client_, listing_, remote, head.size(), std::min(head_bytes, remote.size) - head.size());
    write_private_file(local, {std::as_bytes(std::span(head))});
    if (head.size() == remote.size || holds_whole_header(local, head)) break;
  }
  extend_sparsely(local, remote.size);
  std::vector<ByteRange> wanted;
  for (const formats::Tensor& tensor : local.extension() == ".safetensors" ? formats::read_safetensors(local)
                                                                           : formats::read_gguf_header(local).tensors) {
    if (needs_values(tensor) && tensor.offset + tensor.bytes() > head.size())
      wanted.push_back({tensor.offset, tensor.offset + tensor.bytes()});
  }
  for (const auto& [begin, end] : wanted)
    write_at(local, begin, download_range(client_, listing_, remote, begin, end - begin));
}

const fs::path& StandIns::checkpoint() {
  if (!checkpoint_.empty()) return checkpoint_;
  const fs::path folder = folder_.path() / "checkpoint" / Reference{repository()}.name();
  for (const std::string& path : download_descriptions(client_, listing_, folder)) {
    uint64_t head_bytes = 0;
    make_file(path, folder, head_bytes);
  }
  return checkpoint_ = folder;
}

StandIns::Files StandIns::make(const RemoteModel& model) {
  const fs::path folder = folder_.path() / "model";
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  if (model.converted) {
    const fs::path output = folder / converted_name(Reference{repository()}.name(), *model.converted);
    convert::convert_folder(checkpoint(), output, model.converted, convert::Values::LeaveOut);
    const fs::path projector = convert::projector_path(output);
    return {output, wants_projector_ && fs::exists(projector, ignored) ? projector : fs::path()};
  }
  require_all_shards(listing_, model.gguf);
  for (const std::string& path : model.gguf.paths) {
    uint64_t shard_head_bytes = 0;  // Only the first shard has the vocabulary.
    make_file(path, folder, path == model.gguf.paths.front() ? model_head_bytes_ : shard_head_bytes);
  }
  const std::string& first = model.gguf.paths.front();
  return {folder / first, wants_projector_ ? make_projector(first) : fs::path()};
}

/// As with a download, a projector that cannot be read leaves the model without images.
fs::path StandIns::make_projector(const std::string& model) {
  const std::optional<std::string> path = choose_projector(listing_.paths(), model);
  if (!path) return {};
  fs::path local = folder_.path() / "projectors" / *path;
  std::error_code ignored;
  try {
    uint64_t head_bytes = 0;
    if (!fs::exists(local, ignored)) make_file(*path, folder_.path() / "projectors", head_bytes);
  } catch (const HubError&) {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    log::warn("the model takes no images: {}", without_folders(error.what()));
    fs::remove(local, ignored);
    return {};
  }
  return local;
}

}  // namespace tandem::hub

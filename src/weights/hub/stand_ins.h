#pragma once

#include "base/os/private_files.h"
#include "weights/hub/hub.h"
#include "weights/hub/repository.h"

namespace tandem::hub {

/// Temporary files that stand in for a repository's models, so that they can be planned without a download. Each has
/// the real header and size, and zeros in place of the weights, which take no room on the disk.
class StandIns {
 public:
  struct Files {
    std::filesystem::path model;
    std::filesystem::path projector;  ///< Empty if there is none, or if the source wants none.
  };

  /// Lists the repository. Throws what resolve_model() would for a quant or file that it lacks.
  /// Once `is_cancelled` is true, fetching throws Cancelled.
  StandIns(const ModelSource& source, Patience patience, const std::function<bool()>& is_cancelled);

  const std::string& repository() const { return listing_.repository; }
  /// The repository's GGUF models, and if the chosen one is a conversion of its checkpoint, the other conversions.
  const std::vector<RemoteModel>& models() const { return models_; }
  /// The index of the model that resolve_model() would download.
  size_t chosen() const { return chosen_; }
  /// The quant that picks the model, or else its path.
  std::string name_of(const RemoteModel& model) const;
  /// The flags that download the model, quoted for a shell: "-hf user/repo:Q8_0".
  std::string flags_for(const RemoteModel& model) const;
  /// The size of the model's files. It is 0 for a conversion.
  uint64_t bytes_of(const RemoteModel& model) const;
  /// Makes a message name the repository's files, and not their stand-ins.
  std::string without_folders(std::string message) const;

  /// Fetches the model's headers. The files that an earlier call made for a model are deleted.
  Files make(const RemoteModel& model);

 private:
  bool is_picked_by_label(const RemoteModel& model) const;
  const std::filesystem::path& checkpoint();
  std::filesystem::path make_projector(const std::string& model);
  void make_file(const std::string& path, const std::filesystem::path& folder, uint64_t& head_bytes);

  Client client_;
  Listing listing_;
  bool wants_projector_;
  std::vector<GgufSet> sets_;  ///< Draft heads too.
  std::vector<RemoteModel> models_;
  size_t chosen_ = 0;
  ScratchFolder folder_;
  std::filesystem::path checkpoint_;  ///< Empty until it is fetched.
  uint64_t model_head_bytes_ = 0;     ///< What held the last model's header. The quants' headers are alike.
};

}  // namespace tandem::hub

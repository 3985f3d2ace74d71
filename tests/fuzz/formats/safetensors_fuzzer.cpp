#include "formats/checks.h"
#include "support/temp_dir.h"
#include "weights/formats/safetensors.h"

namespace tandem::fuzz {
namespace {

/// One file is a whole checkpoint. Several are an index and its shards.
std::vector<formats::Tensor> read_files(const std::vector<std::string_view>& files) {
  static const test::TempDir folder;
  if (files.size() == 1) return formats::read_safetensors(folder.write("whole.safetensors", files[0]));
  folder.write(formats::kSafetensorsIndex, files[0]);
  folder.write("a.safetensors", files[1]);
  folder.write("b.safetensors", files.back());
  return formats::read_safetensors_folder(folder.path());
}

}  // namespace
}  // namespace tandem::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem::fuzz;
  allow_error([&] {
    for (const auto& tensor : read_files(split_files(data, size, 3))) check_tensor(tensor);
  });
  return 0;
}

#include "formats/checks.h"
#include "support/temp_dir.h"
#include "weights/formats/gguf.h"

namespace tandem::fuzz {
namespace {

void use_key(formats::Metadata& metadata, const std::string& key) {
  allow_error([&] { metadata.integer(key, -1000, 1000); });
  allow_error([&] { metadata.real(key, -1e9, 1e9); });
  allow_error([&] { metadata.boolean(key); });
  allow_error([&] { metadata.string(key); });
  allow_error([&] { metadata.integers(key); });
  allow_error([&] { metadata.reals(key); });
  allow_error([&] { metadata.strings(key); });
  allow_error([&] { metadata.apply({key, int64_t{300}}); });
  allow_error([&] { metadata.apply({key, 1e60}); });
}

void use_files(const std::vector<std::string_view>& files) {
  static const test::TempDir folder;
  std::filesystem::path path;
  for (size_t i = 0; i < files.size(); ++i) {
    path = folder.write(fmt::format("model-{:05}-of-{:05}.gguf", i + 1, files.size()), files[i]);
  }
  const formats::Gguf gguf = formats::Gguf::open(path);
  for (const formats::Tensor& tensor : gguf.tensors()) {
    TANDEM_CHECK(gguf.find(tensor.name) == &tensor);
    check_tensor(tensor);
  }
  formats::Metadata copy = gguf.metadata();
  for (const formats::Metadata::Entry& entry : gguf.metadata().entries()) {
    use_key(copy, entry.key);
    if (const auto* text = std::get_if<std::string>(&entry.value)) {
      allow_error([&] {
        for (const formats::Override& change : formats::parse_overrides(*text)) copy.apply(change);
      });
    }
  }
}

}  // namespace
}  // namespace tandem::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem::fuzz;
  allow_error([&] { use_files(split_files(data, size, 3)); });
  return 0;
}

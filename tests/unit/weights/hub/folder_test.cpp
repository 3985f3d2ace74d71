#include <cstdlib>
#include <utility>

#include "base/os/process.h"
#include "support/errors.h"
#include "support/safetensors.h"
#include "support/temp_dir.h"
#include "weights/formats/gguf.h"
#include "weights/hub/cache.h"
#include "weights/hub/hub.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using test::mentions;

/// Sets an environment variable, or with nothing unsets it, for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value)
      : name_(name), before_(environment_variable(name)) {
    assign(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { assign(before_); }

 private:
  void assign(const std::optional<std::string>& value) { value ? setenv(name_, value->c_str(), 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> before_;
};

class Folder : public testing::Test {
 protected:
  /// A llama in which every size is 2, and every byte of the weights is `byte`.
  void write_checkpoint(char byte) {
    std::string header;
    size_t size = 0;
    for (const std::string name :
         {"embed_tokens", "norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm",
          "layers.0.self_attn.q_proj", "layers.0.self_attn.k_proj", "layers.0.self_attn.v_proj",
          "layers.0.self_attn.o_proj", "layers.0.mlp.gate_proj", "layers.0.mlp.up_proj", "layers.0.mlp.down_proj"}) {
      const bool vector = name.ends_with("norm");
      const size_t start = std::exchange(size, size + (vector ? 4 : 8));
      header += fmt::format(R"({}"model.{}.weight": {{"dtype": "F16", "shape": {}, "data_offsets": [{}, {}]}})",
                            start == 0 ? '{' : ',', name, vector ? "[2]" : "[2, 2]", start, size);
    }
    dir.write("model.safetensors", test::safetensors_bytes(header + "}", std::string(size, byte)));
    dir.write("config.json", R"({"model_type": "llama", "hidden_size": 2, "intermediate_size": 2, "vocab_size": 2,
                                 "num_hidden_layers": 1, "num_attention_heads": 1, "tie_word_embeddings": true})");
    dir.write("tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"a": 0, "b": 1}}})");
  }

  fs::path resolve() const { return resolve_model({.path = dir.path()}); }
  std::string error() const {
    return error_of([&] { resolve(); });
  }

  test::TempDir dir;
  test::TempDir cache;
  ScopedVariable cache_variable{"TANDEM_CACHE", cache.path().string()};
};

TEST_F(Folder, AFileIsReturnedAsItIs) {
  const fs::path file = dir.write("anything", "");
  EXPECT_EQ(resolve_model({.path = file}), file);
  EXPECT_THAT(error_of([&] { resolve_model({.path = dir / "absent"}); }), mentions("absent", "check the path"));
  EXPECT_THROW(resolve_model({}), UsageError);
  EXPECT_THROW(resolve_model({.path = file, .repository = "a/b", .offline = true}), UsageError);
  EXPECT_THROW(resolve_model({.path = file, .file = "m.gguf"}), UsageError);
}

TEST_F(Folder, MustHoldExactlyOneGgufModel) {
  dir.write("mmproj-F16.gguf", "");
  EXPECT_THAT(error(), mentions("neither safetensors nor a GGUF"));
  dir.write("m-00002-of-00002.gguf", "");
  EXPECT_THAT(error(), mentions("lacks the shard 'm-00001-of-00002.gguf'"));
  const fs::path first = dir.write("m-00001-of-00002.gguf", "");
  EXPECT_EQ(resolve(), first);
  dir.write("other.gguf", "");
  EXPECT_THAT(error(), mentions("2 GGUF models", "other.gguf"));
}

TEST_F(Folder, SafetensorsAreConvertedOnce) {
  write_checkpoint(1);
  const fs::path converted = resolve();
  EXPECT_THAT(converted.string(), testing::StartsWith(cache.path()));
  EXPECT_EQ(formats::Gguf::open(converted).tensors().size(), 11);
  fs::resize_file(converted, fs::file_size(converted) + 1);
  const uint64_t marked_size = fs::file_size(converted);
  dir.write("README.md", "no part of the model");
  EXPECT_EQ(resolve_model({.path = dir / "."}), converted);
  EXPECT_EQ(fs::file_size(converted), marked_size);
}

TEST_F(Folder, AChangeConvertsAgainAndReplacesTheOldResult) {
  write_checkpoint(1);
  const fs::path first = resolve();
  std::map<fs::path, fs::file_time_type> times;
  for (const fs::directory_entry& entry : fs::directory_iterator(dir.path())) times[entry] = entry.last_write_time();
  write_checkpoint(0);
  for (const auto& [path, time] : times) fs::last_write_time(path, time);
  const fs::path second = resolve();
  EXPECT_THAT(formats::Gguf::open(second).tensors().front().read_floats(), testing::Each(0));
  EXPECT_FALSE(fs::exists(first));
  dir.write("chat_template.jinja", "new");
  EXPECT_EQ(formats::Gguf::open(resolve()).metadata().string("tokenizer.chat_template"), "new");
}

TEST_F(Folder, TheCacheFollowsTheEnvironment) {
  const ScopedVariable home("HOME", "/home/me");
  const ScopedVariable xdg("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(cache_root(), cache.path());
  const ScopedVariable no_own("TANDEM_CACHE", std::nullopt);
  EXPECT_EQ(cache_root(), "/xdg/tandem");
  const ScopedVariable no_xdg("XDG_CACHE_HOME", std::nullopt);
  EXPECT_EQ(cache_root(), "/home/me/.cache/tandem");
  const ScopedVariable no_home("HOME", std::nullopt);
  EXPECT_THAT(error_of(cache_root), mentions("set TANDEM_CACHE"));
}

// Users' caches outlive releases: a change that fails this test would download every model again.
TEST_F(Folder, TheCacheLayoutIsFixed) {
  const Listing listing{"a/b", "main", {{"m.gguf", {"m.gguf", 7, std::string(64, 'c')}}}};
  const fs::path version = cache / "models/a/b/ec35d8105186e8c5";
  EXPECT_EQ(version_folder(listing, listing.paths()), version);
  fs::create_directories(version);
  const fs::path model = cache.write((version / "m.gguf").string(), "");
  EXPECT_EQ(resolve_model({.repository = "a/b", .offline = true}), model);
}

}  // namespace
}  // namespace tandem::hub

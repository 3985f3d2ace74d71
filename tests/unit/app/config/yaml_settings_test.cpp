#include "app/config/yaml_settings.h"

#include "app/config/named_setting.h"
#include "support/errors.h"

namespace tandem::config {
namespace {

Config read_yaml(const std::string& text) {
  Config config;
  apply_yaml(config, yaml::parse(text, "f").at(0), {"f", "/models"});
  return config;
}

sampling::Settings sampling_of(const Config& config) {
  sampling::Settings settings;
  for (const auto& change : config.generation.sampling) change(settings);
  return settings;
}

TEST(YamlSettings, ReadsLocalAisKeysHoweverTheyAreSpelt) {
  const Config config = read_yaml(R"(
.shared: &shared {top_k: "7", temperature: 0.25}
temperature: 2
parameters:
  <<: *shared
  model: sub/m.gguf
  Context-Size: '-1'
  max_tokens: 0
  repeat_penalty: 0
  logit_bias: {5: -1.5, 6: 2}
mmap: no
mmlock: On
numa: false
gpu_layers: 3
tensor_split: [3, 1]
stopwords: [a, "b,c"]
overrides: ["k=str:x,y", j=int:1]
chat_template_kwargs: {enable_thinking: false, name: "7", n: 7}
reasoning: {disable: true}
options: [parallel:2, cpu_moe, "--rope-scale:4", context_shift: true, spec_n_max:6]
template: {use_tokenizer_template: true, cache_type_k: q8_0}
)");
  EXPECT_EQ(config.source.path, "/models/sub/m.gguf");
  EXPECT_TRUE(config.wants_trained_context);
  EXPECT_EQ(config.generation.max_tokens, SIZE_MAX);
  const sampling::Settings settings = sampling_of(config);
  EXPECT_EQ(std::tuple(settings.top_k, settings.temperature, settings.repeat_penalty), std::tuple(7, 0.25F, 1.0F));
  EXPECT_EQ(settings.logit_bias.at(0).bias + settings.logit_bias.at(1).bias, 0.5F);
  EXPECT_TRUE(!config.runner.memory.allow_mapping && config.cpu.locks_weights && !config.cpu.numa);
  EXPECT_EQ(config.runner.placement.gpu_layers, 3U);
  EXPECT_THAT(config.runner.placement.shares, testing::ElementsAre(3, 1));
  EXPECT_THAT(config.generation.stop_strings, testing::ElementsAre("a", "b,c"));
  ASSERT_EQ(config.overrides.size(), 2U);
  EXPECT_EQ(std::get<std::string>(config.overrides[0].value), "x,y");
  EXPECT_EQ(config.chat.template_kwargs, R"({"enable_thinking":false,"name":"7","n":7})");
  EXPECT_EQ(config.chat.thinking, false);
  EXPECT_EQ(config.serving.parallel, 2U);
  EXPECT_EQ(config.gpu.rules.size(), 1U);
  EXPECT_EQ(config.rope.factor, 4);
  EXPECT_TRUE(config.generation.shifts_context);
  EXPECT_EQ(config.speculation.settings.most, 6U);
  EXPECT_EQ(config.runner.kv_types.keys, ops::KvType::Q8_0);
}

TEST(YamlSettings, TakesAModelFromTheHub) {
  const Config config = read_yaml("parameters: {model: 'huggingface://user/repo/Q4/m.gguf'}");
  EXPECT_EQ(config.source.repository + " " + config.source.file + config.source.path, "user/repo Q4/m.gguf");
}

TEST(YamlSettings, ErrorsNameTheLine) {
  for (const char* line : {"context_size: 8k", "top_k: [1, 2]", "mmap: perhaps", "options: [parallel:x]",
                           "threads: {a: 1}", "parameters: m.gguf", "overrides: [k=int]"}) {
    EXPECT_THAT(test::error_of([&] { read_yaml(std::string("name: a\n") + line); }), test::mentions("f:2: ")) << line;
  }
}

TEST(YamlSettings, EveryFlagOfServeIsAKey) {
  for (const std::string_view flag : flags_of(kServe)) {
    if (!flag.starts_with("--")) continue;
    EXPECT_EQ(find_named(flag.substr(2), kServe), find_option(flag, kServe)) << flag;
  }
}

}  // namespace
}  // namespace tandem::config

#include "app/config/command_line.h"

#include <set>

#include "app/config/manual.h"
#include "base/text.h"
#include "support/errors.h"

namespace tandem::config {
namespace {

using test::error_of;
using test::mentions;

std::vector<Config> parse(std::string_view line, Commands command = kRun) {
  return parse_command_line({"run", command}, split(line, ' ')).configs;
}

std::string error_in(std::string_view line) {
  return error_of([&] { parse(line); });
}

TEST(CommandLine, ReadsLlamaCppSpellings) {
  const Config config =
      parse("-m a,b.gguf -ub 7 --ctx_size=99 -fa -n -1 -c 64 -fa on -ctk F32 --rope-freq-scale 0.25")[0];
  EXPECT_EQ(config.source.path, "a,b.gguf");
  EXPECT_EQ(config.runner.batch_rows, 7U);
  EXPECT_EQ(config.runner.memory.context, 64U);
  EXPECT_EQ(config.generation.max_tokens, SIZE_MAX);
  EXPECT_EQ(config.runner.kv_types.keys, ops::KvType::F32);
  EXPECT_EQ(config.rope.factor, 4);
  EXPECT_EQ(parse("-p --help")[0].prompt.text, "--help");
}

TEST(CommandLine, SamplingFlagsChangeOnlyWhatTheyName) {
  sampling::Settings settings{.temperature = 0.3F, .top_k = 5};
  const Config config = parse("--top-k 9 -s 4 -l 7-inf -l 8+1.5")[0];
  for (const auto& change : config.generation.sampling) change(settings);
  EXPECT_EQ(settings.temperature, 0.3F);
  EXPECT_EQ(settings.top_k, 9);
  EXPECT_EQ(settings.seed, 4U);
  ASSERT_EQ(settings.logit_bias.size(), 2U);
  EXPECT_EQ(settings.logit_bias[0].bias, -std::numeric_limits<float>::infinity());
  EXPECT_EQ(settings.logit_bias[1].bias, 1.5F);
}

TEST(CommandLine, BenchRunsEveryCombination) {
  const std::vector<Config> configs = parse("-t 1,2 -p 8,16 -ub 4 -ub 8 -p 32", kBench);
  ASSERT_EQ(configs.size(), 4U);
  EXPECT_EQ(configs[1].cpu.threads, 1U);
  EXPECT_EQ(configs[1].runner.batch_rows, 8U);
  EXPECT_THAT(configs[3].bench.prompts, testing::ElementsAre(8, 16, 32));
}

TEST(CommandLine, ErrorsNameTheFlagAndWhatItTakes) {
  EXPECT_THAT(error_in("--repeat-penality 1"), mentions("did you mean --repeat-penalty?"));
  EXPECT_THAT(error_in("-c 32k"), mentions("-c takes a whole number", "'32k'"));
  EXPECT_THAT(error_in("--top-p nan"), mentions("--top-p takes a number from 0 to 1"));
  EXPECT_THAT(error_in("-ctk q9"), mentions("-ctk takes", "f16"));
  EXPECT_THAT(error_in("-l 12"), mentions("-l takes a token id and a signed bias"));
  EXPECT_THAT(error_in("-ub"), mentions("-ub needs a value"));
  EXPECT_THAT(error_in("--offline=1"), mentions("takes no value"));
  EXPECT_THAT(error_in("--port 1"), mentions("--port does not apply to `tandem run`"));
  EXPECT_THAT(error_in("-p two words"), mentions("'words'", "quotes"));
}

TEST(CommandLine, HelpIsPrintedFromTheFields) {
  EXPECT_THAT(options_help(kServe),
              mentions("--api-keys KEY[,...]", "--cache-dir DIR", "stop at this text; may be repeated"));
}

TEST(CommandLine, EveryFlagHasOneMeaningAndIsInTheHelp) {
  for (Commands command = 1; (command & kEveryCommand) != 0; command <<= 1) {
    const std::string help = options_help(command);
    std::set<std::string_view> seen;
    for (const OptionGroup& group : option_groups()) {
      for (const Option& option : group.options) {
        if ((option.commands & command) == 0) continue;
        for (const std::string_view name : split(option.names, ' ')) {
          EXPECT_TRUE(seen.insert(name).second) << name;
          EXPECT_THAT(help, mentions(std::string(name)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace tandem::config

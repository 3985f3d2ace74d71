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

TEST(CommandLine, ReadsOtherServersSpellings) {
  const Config config = parse(
      "--max-running-requests 3 --chunked-prefill-size 64 --cache_q4 True --cache_8bit False --web False --log_level "
      "WARN -lm mmap+mlock --context-shift on --fit-margin 2 -ctx-ckpt 5 --reasoning-effort default -ncffn 4",
      kServe)[0];
  EXPECT_EQ(config.serving.parallel, 3U);
  EXPECT_EQ(config.runner.batch_rows, 64U);
  EXPECT_EQ(config.runner.kv_types.values, ops::KvType::Q4_0);
  EXPECT_FALSE(config.server.web_page);
  EXPECT_EQ(config.log_level, log::Level::Warning);
  EXPECT_TRUE(config.cpu.locks_weights);
  EXPECT_TRUE(config.generation.shifts_context);
  EXPECT_THAT(config.runner.placement.margins, testing::ElementsAre(2U << 20));
  EXPECT_EQ(config.cache.checkpoints, 5U);
  EXPECT_EQ(config.chat.thinking_effort, "");
  EXPECT_EQ(std::get<placement::HostFeedForward>(config.gpu.rules.at(0)).layers, 4U);
  EXPECT_FALSE(parse("--context-shift 0")[0].generation.shifts_context);
}

TEST(CommandLine, ReadsStagesOfSpeculation) {
  using Source = session::SpeculationOptions::Source;
  const Config config =
      parse("--spec-type ngram_mod:n_max=64,n_min=8,ngram_size_n=3,mtp:n_max=2,n_min=1,p_min=0.5,lookahead")[0];
  EXPECT_THAT(config.speculation.named, testing::ElementsAre(Source::Ngram, Source::Lookahead, Source::Mtp));
  EXPECT_EQ(config.speculation.settings.most, 64U);
  EXPECT_EQ(config.speculation.settings.least, 1U);
  EXPECT_EQ(config.speculation.settings.least_confidence, 0.5);
  EXPECT_FALSE(parse("-md head.gguf --spec-type draft-dflash")[0].speculation.names_draft_model());
  EXPECT_THAT(error_in("--spec-type mpt:n_max=2"), mentions("--spec-type takes", "'mpt'"));
  EXPECT_THAT(error_in("--spec-type mtp:n_max=two"), mentions("--spec-type n_max takes"));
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

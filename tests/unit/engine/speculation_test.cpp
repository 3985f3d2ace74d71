#include <gtest/gtest.h>

#include "engine/replies.h"
#include "engine/speculation/draft_model.h"
#include "engine/speculation/mtp_drafter.h"
#include "support/tiny_model.h"
#include "support/tiny_runner.h"

namespace tandem::engine {
namespace {

using speculation::DraftState;
using speculation::Settings;

constexpr size_t kContext = 224;

/// Knows the answer, and is wrong at every `period`th position.
class OracleDrafter : public speculation::Drafter {
 public:
  OracleDrafter(std::vector<Token> prompt, const Reply& answer, size_t period)
      : text_(std::move(prompt)), period_(period) {
    for (const auto& [token, logprob] : answer.tokens) text_.push_back(token);
  }

  void follow(DraftState& /*state*/, size_t /*first*/, std::span<const float* const> /*hidden*/) override {}

  std::span<const float> next(DraftState& state, std::span<const Token> drafted) override {
    const size_t position = state.tokens.size() + drafted.size();
    const Token right = position < text_.size() ? text_[position] : 0;
    logits_.assign(test::TinyModel::kVocabulary, 0);
    logits_[static_cast<size_t>(position % period_ == 0 ? (right + 1) % 256 : right)] = 100;
    return logits_;
  }

 private:
  std::vector<Token> text_;
  size_t period_;
  std::vector<float> logits_;
};

struct Case {
  test::TinyShape shape;
  ops::KvTypes kv_types;
};

class Speculating : public testing::TestWithParam<Case> {
 protected:
  test::RunnerSetup setup(size_t draft_rows) const {
    return {.threads = 2,
            .batch_rows = 64,
            .logit_rows = 1,
            .context = kContext,
            .kv_types = GetParam().kv_types,
            .sequences = 3,
            .cache = {.bytes = kMiB, .checkpoints = 4, .keeps_pages = false},
            .draft_rows = draft_rows};
  }

  /// With so few tokens to choose from, n-grams come again and go on in several ways.
  static Request narrow(std::vector<Token> tokens, size_t max_tokens, float temperature) {
    Request made = request(std::move(tokens), max_tokens);
    made.sampling.temperature = temperature;
    for (const Token token : {Token{'a'}, Token{'b'}, Token{'c'}}) made.sampling.logit_bias.push_back({token, 50});
    return made;
  }

  Reply plainly(Request asked) {
    Engine engine(*plain, tokenizer);
    return collect(engine.submit(std::move(asked)));
  }

  Reply speculating(Request asked, const Settings& settings, speculation::Drafter* drafter = nullptr) {
    Engine engine(*runner, tokenizer, {.speculation = settings, .drafter = drafter});
    Reply reply = collect(engine.submit(std::move(asked)));
    EXPECT_EQ(engine.status().cache.pages.in_use, 0);
    return reply;
  }

  test::TinyModel model{GetParam().shape};
  formats::Gguf gguf = model.open();
  tokenizer::Tokenizer tokenizer{model.metadata};
  std::unique_ptr<exec::Runner> plain = test::make_runner(gguf, setup(0));
  std::unique_ptr<exec::Runner> runner = test::make_runner(gguf, setup(40));
  std::mt19937 random{3};
  std::vector<Token> prompt = test::random_tokens(random, 61);
};

TEST_P(Speculating, DraftsThatAreRightPartlyRightAndWrongUpToTheEndOfTheContext) {
  const Reply expected = plainly(request(prompt, 999));
  ASSERT_EQ(expected.progress.finish, Finish::ContextFull);
  for (const size_t period : {9999, 7, 1}) {
    OracleDrafter oracle(prompt, expected, period);
    const Reply reply = speculating(request(prompt, 999),
                                    {.uses_ngrams = false, .is_fixed = true, .most = period == 1 ? 2 : 35}, &oracle);
    EXPECT_EQ(reply.tokens, expected.tokens);
    EXPECT_GT(reply.progress.drafted_tokens, 100);
    EXPECT_EQ(reply.progress.accepted_tokens == 0, period == 1);
    EXPECT_EQ(reply.progress.accepted_tokens == reply.progress.drafted_tokens, period == 9999);
  }
}

TEST_P(Speculating, AStopStringOrAShiftWithinADraft) {
  const Reply whole = plainly(narrow(prompt, 80, 0.8F));
  const auto stopping = [&] {
    Request asked = narrow(prompt, 80, 0.8F);
    asked.stop_strings = {whole.text.substr(20, 22)};
    return asked;
  };
  OracleDrafter oracle(prompt, whole, 9999);
  const Reply stopped = speculating(stopping(), {.is_fixed = true}, &oracle);
  EXPECT_EQ(stopped.progress.finish, Finish::StopString);
  EXPECT_EQ(stopped.tokens, plainly(stopping()).tokens);
  EXPECT_EQ(stopped.text, plainly(stopping()).text);

  const auto shifting = [&] {
    Request asked = narrow(prompt, 200, 0);
    asked.shift = ContextShift{};
    return asked;
  };
  EXPECT_EQ(speculating(shifting(), {.is_fixed = true}).tokens, plainly(shifting()).tokens);
}

TEST_P(Speculating, EverySourceLeavesTheAnswerAlone) {
  const auto small = test::make_runner(gguf, setup(8));
  const speculation::LookaheadShape shape{4, 3, 4};
  for (const float temperature : {0.0F, 0.8F}) {
    const Reply expected = plainly(narrow(prompt, 80, temperature));
    for (const bool is_fixed : {true, false}) {
      for (const std::string_view source : {"ngram", "lookahead", "model", "all"}) {
        const auto is_on = [&](std::string_view name) { return source == name || source == "all"; };
        speculation::DraftModel drafter(*small);
        const Reply reply = speculating(narrow(prompt, 80, temperature),
                                        {is_on("ngram"), is_on("lookahead"), shape, is_fixed, 6, 0, 0.0},
                                        is_on("model") ? &drafter : nullptr);
        EXPECT_EQ(reply.tokens, expected.tokens) << source;
        const auto [drafted, accepted] = std::pair(reply.progress.drafted_tokens, reply.progress.accepted_tokens);
        EXPECT_TRUE(!is_fixed ||
                    (source == "model" ? accepted == drafted && accepted > 60 : drafted > 0 && accepted <= drafted))
            << source;
      }
    }
  }
}

// Together they need more than the pool. The later round resumes from pages and checkpoints that draft tokens wrote.
TEST_P(Speculating, BesideOthersAndFromTheCache) {
  const auto small = test::make_runner(gguf, setup(8));
  speculation::DraftModel drafter(*small);
  Engine engine(*runner, tokenizer, {.speculation = {true, true, {2, 3, 2}, true, 5, 0, 0.0}, .drafter = &drafter});
  std::vector<std::vector<Token>> texts{prompt, {1, 2}, test::random_tokens(random, 33)};
  std::vector<Generation> generations;
  generations.reserve(texts.size());
  for (const auto& text : texts) generations.push_back(engine.submit(narrow(text, 70, 0.8F)));
  for (size_t i = 0; i < texts.size(); ++i)
    EXPECT_EQ(collect(std::move(generations[i])).tokens, plainly(narrow(texts[i], 70, 0.8F)).tokens);

  std::vector<Token> text{7};
  for (const auto& [token, logprob] : collect(engine.submit(narrow(text, 100, 0.8F))).tokens) text.push_back(token);
  const Reply resumed = collect(engine.submit(request(text, 9)));
  EXPECT_EQ(resumed.progress.reused_tokens, 96);
  EXPECT_EQ(resumed.tokens, plainly(request(text, 9)).tokens);
}

TEST_P(Speculating, ADraftModelReusesNothingOfAnotherNamespace) {
  speculation::DraftModel drafter(*runner);
  const std::vector<ops::PageId> pages{0, 1};
  const auto in = [&](const cache::NamespaceId& cache_namespace) {
    return DraftState{
        .tokens = prompt, .cache_namespace = cache_namespace, .prompt_tokens = prompt.size(), .pages = &pages};
  };
  DraftState first = in({1}), same = in({1}), foreign = in({2});
  drafter.catch_up(first, prompt.size());
  EXPECT_LT(drafter.backlog(same), 32U);
  EXPECT_EQ(drafter.backlog(foreign), prompt.size() - 1);
}

INSTANTIATE_TEST_SUITE_P(Each, Speculating,
                         testing::Values(Case{{.architecture = "qwen3"}},
                                         Case{{.architecture = "qwen3moe", .experts = 4, .experts_used = 2},
                                              {ops::KvType::Q5_1, ops::KvType::Turbo3}},
                                         Case{{.architecture = "qwen35", .layers = 3}},
                                         Case{{.architecture = "qwen3next", .experts = 4, .experts_used = 2}}),
                         [](const auto& test) { return test.param.shape.architecture; });

// The model's last layer is made an MTP head that takes the embedding alone, so it must equal a model of that one
// layer.
TEST(MtpDrafter, IsALayerWithItsOwnHistory) {
  test::TinyModel one({.layers = 1});
  test::TinyModel both({.layers = 2});
  const size_t width = one.shape.width;
  for (const auto& [name, tensor] : one.tensors)
    both.tensors[name.starts_with("blk.0") ? "blk.1" + name.substr(5) : name] = tensor;
  std::vector<float> join(2 * width * width), signs(width * test::TinyModel::kVocabulary);
  std::mt19937 random(1);
  for (size_t i = 0; i < width; ++i) join[i * 2 * width + i] = 1;
  for (float& sign : signs) sign = random() % 2 == 0 ? 1 : -1;  // The norm leaves them alone.
  for (test::TinyModel* model : {&one, &both}) {
    model->set_vector("token_embd.weight", signs);
    model->tensors["token_embd.weight"].dims = {width, test::TinyModel::kVocabulary};
  }
  both.set_vector("blk.1.nextn.eh_proj.weight", join);
  both.tensors["blk.1.nextn.eh_proj.weight"].dims = {2 * width, width};
  for (const std::string norm : {"enorm", "hnorm"})
    both.set_vector("blk.1.nextn." + norm + ".weight", std::vector<float>(width, 1));
  both.set("nextn_predict_layers", 1U);

  const test::RunnerSetup setup{.batch_rows = 16, .kv_types = {ops::KvType::F32, ops::KvType::F32}};
  const formats::Gguf gguf = both.open();
  const model::ModelSpec spec = model::read_model(gguf, {});
  const model::MtpHead mtp_head = model::read_mtp_head(gguf, spec).value();
  const auto runner = test::make_runner(model::lower(mtp_head, spec, ops::KvType::F32), setup);
  speculation::MtpDrafter drafter(*runner, mtp_head);
  const std::vector<ops::PageId> pages{3, 1};
  DraftState state{.tokens = test::random_tokens(random, 40), .pages = &pages};
  drafter.follow(state, 0, std::vector<const float*>(39, signs.data()));
  drafter.next(state, {});
  const std::span<const float> found = drafter.next(state, std::vector<Token>{9});

  const auto alone = test::make_runner(one.open(), {.kv_types = setup.kv_types});
  state.tokens.push_back(9);
  ops::Batch batch;
  batch.add_chain(state.tokens, 0, pages, ops::Logits::Last);
  alone->executor().run(batch);
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], alone->executor().logits(0)[i], 1e-4);

  // A prompt that came from the disk skips the head, and must not see the KV that another namespace left in its pages.
  const auto logits_after_foreign_prompt = [&] {
    DraftState earlier{.tokens = test::random_tokens(random, 40), .cache_namespace = {1}, .pages = &pages};
    drafter.follow(earlier, 0, std::vector<const float*>(39, signs.data()));
    DraftState loaded{.tokens = state.tokens, .cache_namespace = {2}, .pages = &pages};
    const std::span<const float> logits = drafter.next(loaded, {});
    return std::vector(logits.begin(), logits.end());
  };
  EXPECT_EQ(logits_after_foreign_prompt(), logits_after_foreign_prompt());
}

}  // namespace
}  // namespace tandem::engine

#include <gtest/gtest.h>

#include "compute/cuda/simulated_gpus.h"
#include "runtime/exec/oracle.h"

namespace tandem::test::rows {
namespace {

/// Runs on the CPU, or on a simulated GPU. The short sequence replays a captured graph there.
class RowContent : public testing::TestWithParam<std::tuple<bool, size_t>> {
 protected:
  RowContent() {
    std::mt19937 random(1);
    tokens = random_tokens(random, std::get<1>(GetParam()));
    batch.add_chain(tokens, 0, pages, ops::Logits::All);
  }

  void expect_logits(const std::vector<std::vector<double>>& expected) {
    const auto runner = make_runner(model.open(),
                                    {.batch_rows = 40,
                                     .context = 64,
                                     .kv_types = {ops::KvType::F32, ops::KvType::F32},
                                     .placement = {.gpu_layers = SIZE_MAX, .margins = {0}}},
                                    simulated_gpus(std::vector<uint64_t>(std::get<0>(GetParam()) ? 1 : 0, kGiB)));
    runner->executor().run(batch);
    for (size_t row = 0; row < expected.size(); ++row) {
      for (size_t i = 0; i < TinyModel::kVocabulary; ++i)
        ASSERT_NEAR(runner->executor().logits(row)[i], expected[row][i], 1e-4) << row;
    }
  }

  TinyModel model{{.head_size = 4}};
  std::vector<ops::PageId> pages{1, 0};
  std::vector<Token> tokens;
  ops::Batch batch;
};

// Positions three apart turn each pair as three times its frequency would.
TEST_P(RowContent, RotaryPositionsLeaveTheMaskAndTheSlotsAlone) {
  for (uint32_t row = 0; row < tokens.size(); ++row) batch.rows[row].rope_position = 3 * row;
  expect_logits(oracle_logits(model, tokens, {{3, 3 / std::sqrt(double{TinyModel::kRopeBase})}}));
}

TEST_P(RowContent, EmbeddingsStandBesideTokens) {
  const TinyModel::Tensor& tensor = model.tensors.at("token_embd.weight");
  const std::vector<float> table = decoded(tensor.type, tensor.bytes);
  const size_t width = model.shape.width;
  std::vector<float> inputs(tokens.size() * width, NAN);
  for (size_t row = 1; row < tokens.size(); row += 2) {
    std::copy_n(&table[static_cast<size_t>(tokens[row]) * width], width, &inputs[row * width]);
    batch.rows[row].token = ops::Row::kFromInputs;
  }
  batch.inputs = inputs;
  expect_logits(oracle_logits(model, tokens));
}

INSTANTIATE_TEST_SUITE_P(Devices, RowContent, testing::Combine(testing::Bool(), testing::Values<size_t>(5, 40)));

}  // namespace
}  // namespace tandem::test::rows

#include "engine/speculation/mtp_drafter.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "weights/quant/codec.h"

namespace tandem::speculation {
namespace {

void normalise(std::span<float> values, const ops::RmsNorm& norm) {
  const float squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0F);
  const float factor = 1 / std::sqrt(squares / static_cast<float>(values.size()) + norm.epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= factor * norm.weights[i];
}

}  // namespace

MtpDrafter::MtpDrafter(exec::Runner& runner, const model::MtpHead& mtp_head)
    : runner_(runner),
      embedding_(mtp_head.embedding),
      embedding_norm_(mtp_head.embedding_norm),
      hidden_norm_(mtp_head.hidden_norm),
      embedding_row_(embedding_.row_bytes()),
      own_hidden_(embedding_.columns),
      page_namespaces_(runner.plan().allocation.pages),
      zero_page_(runner.plan().page_bytes) {}

const float* MtpDrafter::hidden_before(DraftState& state, size_t position) const {
  if (state.hidden_length != position || position == 0) state.hidden.assign(embedding_.columns, 0);
  return state.hidden.data();
}

void MtpDrafter::add_input(Token token, const float* hidden) {
  const size_t width = embedding_.columns;
  tokens_.push_back(token);
  inputs_.resize(2 * width * tokens_.size());
  const std::span<float> row = std::span(inputs_).last(2 * width);
  embedding_.tensor.file->read(embedding_.file_offset(0, static_cast<size_t>(token)), embedding_row_);
  quant::decode(embedding_.tensor.type, embedding_row_.data(), row.first(width));
  std::copy_n(hidden, width, &row[width]);
  normalise(row.first(width), embedding_norm_);
  normalise(row.last(width), hidden_norm_);
}

/// The head skips tokens that the model takes from the disk, so their pages keep an earlier request's KV. That must not
/// be another namespace's, which would then show in the number of accepted draft tokens.
void MtpDrafter::clear_foreign_pages(const DraftState& state) {
  for (const ops::PageId page : *state.pages) {
    if (std::exchange(page_namespaces_[page], state.cache_namespace) != state.cache_namespace)
      runner_.executor().write_page(page, zero_page_);
  }
}

void MtpDrafter::run(const DraftState& state, size_t first, ops::Logits logits) {
  clear_foreign_pages(state);
  batch_.clear();
  batch_.add_chain(tokens_, first, *state.pages, logits);
  tokens_.clear();
  batch_.inputs = inputs_;
  batch_.hidden_states = own_hidden_;
  runner_.executor().run(batch_);
}

/// Rows that want no logits stop at their keys and values, so this costs little.
void MtpDrafter::follow(DraftState& state, size_t first, std::span<const float* const> hidden) {
  for (size_t i = 0; i < hidden.size(); ++i) {
    add_input(state.tokens[first + i], i == 0 ? hidden_before(state, first) : hidden[i - 1]);
    if (i + 1 == hidden.size() || tokens_.size() == runner_.capacity().rows)
      run(state, first + i + 1 - tokens_.size(), ops::Logits::None);
  }
  state.hidden.assign(hidden.back(), hidden.back() + embedding_.columns);
  state.hidden_length = first + hidden.size();
}

std::span<const float> MtpDrafter::next(DraftState& state, std::span<const Token> drafted) {
  const size_t last = state.tokens.size() - 1;
  drafted.empty() ? add_input(state.tokens[last], hidden_before(state, last))
                  : add_input(drafted.back(), own_hidden_.data());
  run(state, last + drafted.size(), ops::Logits::Last);
  return runner_.executor().logits(0);
}

}  // namespace tandem::speculation

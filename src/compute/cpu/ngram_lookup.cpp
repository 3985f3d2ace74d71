#include "compute/cpu/ngram_lookup.h"

#include <algorithm>

#include "weights/quant/codec.h"

namespace tandem::cpu {

NgramLookup::NgramLookup(const ops::Program& program, size_t max_rows, ThreadPool& threads, Arena& arena)
    : threads_(threads) {
  size_t heads = 0, tokens = 0, row_bytes = 0;  // The largest of any step.
  for (const auto* step : program.steps_of<ops::EmbedNgrams>()) {
    offsets_.emplace(step->cache, page_bytes());
    heads = std::max(heads, step->hash.heads.size());
    tokens = std::max(tokens, step->hash.multipliers.size());
    row_bytes = std::max<size_t>(row_bytes, step->table.row_bytes());
  }
  file_offsets_ = arena.take<uint64_t>(max_rows * heads);
  for (size_t thread = 0; thread < threads.size(); ++thread)
    scratch_.push_back({arena.take<Token>(tokens), arena.take<std::byte>(row_bytes)});
}

void NgramLookup::compact_path(const ops::Span& span, ops::Path path) const {
  ops::for_each_move(span, path, [&](size_t from, size_t to) {
    for (const auto& [id, offset] : offsets_) token_at(offset, span, to) = token_at(offset, span, from);
  });
}

/// All of a batch's rows of the table are requested before the first is read, so that the disk fetches them together.
void NgramLookup::run(const ops::EmbedNgrams& step, const Buffer& out, std::span<const ops::Row> rows,
                      std::span<const ops::RowPlace> places) {
  const ops::Matrix& table = step.table;
  const uint64_t offset = offsets_.at(step.cache);
  const size_t heads = step.hash.heads.size();
  for (size_t row = 0; row < rows.size(); ++row) {
    const Token token = rows[row].token;
    token_at(offset, *places[row].span, places[row].slot) =
        token == ops::Row::kFromInputs ? step.hash.separator : token;
  }
  const InputFile& file = *table.tensor.file;
  threads_.for_each(rows.size(), [&](size_t row, size_t thread) {
    const ops::RowPlace& place = places[row];
    const std::span latest(scratch_[thread].latest, std::min(step.hash.multipliers.size(), place.index + 1));
    for (size_t back = 0; back < latest.size(); ++back)
      latest[back] = token_at(offset, *place.span, ops::slot_of(places, row, place.index - back));
    const std::span own(file_offsets_ + row * heads, heads);
    step.hash.find_rows(latest, own);
    for (uint64_t& index : own) index = table.file_offset(0, index);
    file.prefetch(own, table.row_bytes());
  });
  file.check_after([&] {
    threads_.for_each(rows.size(), [&](size_t row, size_t thread) {
      const std::span bytes(scratch_[thread].row, table.row_bytes());
      for (size_t head = 0; head < heads; ++head) {
        const std::span values(out.row(row) + head * table.columns, table.columns);
        file.read_unchecked(file_offsets_[row * heads + head], bytes);
        quant::decode(table.tensor.type, bytes.data(), values);
        for (float& value : values) value *= step.scale;
      }
    });
  });
}

}  // namespace tandem::cpu

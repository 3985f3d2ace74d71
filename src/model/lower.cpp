#include "model/lower.h"

#include <algorithm>

#include "model/key_balance.h"

namespace tandem::model {
namespace {

class Lowering {
 public:
  Lowering(const ModelSpec& spec, ops::KvType key_type) : balances_keys_(is_quantised(key_type)) {
    program_.attention = spec.attention_shapes.front();
    program_.rope = spec.ropes.front();
    program_.delta_net = spec.delta_net;
    residual_ = buffer(spec.width);
    normed_ = buffer(spec.width);
    program_.logits = buffer(spec.output.matrix.rows);
  }

  ops::Program model(const ModelSpec& spec, bool outputs_hidden, LayerRange range) {
    if (range.first == 0) emit(ops::Embed{spec.embedding, residual_});
    if (range.first > 0) program_.input = residual_;
    for (size_t layer = range.first; layer < std::min(range.end, spec.layers.size()); ++layer)
      add(spec.layers[layer], layer + 1 == spec.layers.size() && !outputs_hidden);
    if (range.end < spec.layers.size()) {
      program_.hidden_output = {program_.steps.size(), residual_};
      return take();
    }
    emit(ops::Normalise{residual_, spec.output_norm, normed_});
    if (outputs_hidden) {
      output_hidden();
      emit(ops::SelectRows{{normed_}});
    }
    return finish(spec.output);
  }

  ops::Program mtp_head(const MtpHead& block) {
    program_.delta_net = {};
    program_.input = buffer(block.join.matrix.columns);
    emit(ops::Linear{*program_.input, {{bind(block.join), residual_}}});
    add(block.layer, true);
    emit(ops::Normalise{residual_, block.output_norm, normed_});
    output_hidden();
    return finish(block.output);
  }

 private:
  /// Layers share the buffer that has the same role and width.
  enum class Role {
    Queries,
    Keys,
    Values,
    Channels,
    Gates,
    Betas,
    Alphas,
    Attended,
    Hidden,
    RouterLogits,
    Choices,
    SharedGate
  };

  struct SharedBuffer {
    Role role;
    ops::BufferId id;
  };

  void emit(ops::Step step) { program_.steps.push_back(std::move(step)); }

  ops::BufferId buffer(size_t width) {
    program_.buffer_widths.push_back(width);
    return program_.buffer_widths.size() - 1;
  }

  ops::BufferId buffer(Role role, size_t width) {
    for (const SharedBuffer& shared : shared_) {
      if (shared.role == role && program_.buffer_widths[shared.id] == width) return shared.id;
    }
    return shared_.emplace_back(SharedBuffer{role, buffer(width)}).id;
  }

  ops::MatrixId bind(const ops::Matrix& matrix) {
    program_.matrices.push_back(matrix);
    return program_.matrices.size() - 1;
  }

  ops::Projection bind(const Projection& projection) { return {bind(projection.matrix), projection.bias}; }

  ops::Linear::Product product(const Projection& projection, Role role) {
    return {bind(projection), buffer(role, projection.matrix.rows)};
  }

  void add_to_residual(ops::BufferId in, const Projection& projection) {
    emit(ops::Linear{in, {{bind(projection), residual_, true}}});
  }

  void output_hidden() { program_.hidden_output = {program_.steps.size(), normed_}; }

  ops::Program finish(const Projection& output) {
    emit(ops::Linear{normed_, {{bind(output), program_.logits}}});
    return take();
  }

  ops::Program take() {
    program_.kv_layers = std::max<size_t>(program_.kv_layers, 1);  // Pages are still counted with no attention.
    return std::move(program_);
  }

  void add(const Layer& layer, bool is_last) {
    emit(ops::Normalise{residual_, layer.mixer_norm, normed_});
    std::visit([&](const auto& mixer) { add(mixer, is_last); }, layer.mixer);
    emit(ops::Normalise{residual_, layer.feed_forward_norm, normed_});
    std::visit([&](const auto& feed_forward) { add(feed_forward); }, layer.feed_forward);
  }

  /// Of the last layer, a row that wants no logits needs only its keys and values.
  void add(const Attention& attention, bool is_last) {
    const std::vector<float> balance = balances_keys_ ? key_balance(attention, program_.rope) : std::vector<float>();
    const size_t layer = program_.kv_layers++;
    const auto query = product(attention.query, Role::Queries);
    const auto key = product(attention.key, Role::Keys);
    const auto value = product(attention.value, Role::Values);
    emit(ops::Linear{normed_, is_last ? std::vector{key, value} : std::vector{query, key, value}});
    emit(ops::StoreKv{key.out, value.out, attention.key_norm, layer, balance});
    if (is_last) {
      emit(ops::SelectRows{{residual_, normed_}});
      emit(ops::Linear{normed_, {query}});
    }
    const ops::BufferId attended = buffer(Role::Attended, attention.output.matrix.columns);
    emit(ops::Attend{query.out, attention.query_norm, layer, attended, attention.gated, balance});
    add_to_residual(attended, attention.output);
  }

  void add(const DeltaNet& net, bool is_last) {
    const size_t layer = program_.state_layers++;
    ops::Linear inputs{normed_, {}};
    const auto project = [&](const Projection& projection, Role role) {
      return inputs.products.emplace_back(product(projection, role)).out;
    };
    const ops::BufferId channels = project(net.channels, Role::Channels);
    const ops::BufferId gates = net.gates ? project(*net.gates, Role::Gates) : channels;
    const ops::BufferId betas = project(net.betas, Role::Betas);
    const ops::BufferId alphas = net.alphas ? project(*net.alphas, Role::Alphas) : betas;
    const ops::BufferId mixed = buffer(Role::Attended, net.output.matrix.columns);
    emit(std::move(inputs));
    emit(ops::Convolve{channels, net.filters, layer});
    emit(ops::DeltaNet{channels, gates, betas, alphas, net.heads, net.norm, layer, mixed});
    if (is_last) emit(ops::SelectRows{{residual_, mixed}});
    add_to_residual(mixed, net.output);
  }

  void add(const Dense& dense, std::optional<ops::BufferId> gate = {}) {
    const ops::BufferId hidden = buffer(Role::Hidden, dense.gate.matrix.rows);
    emit(ops::GatedUp{normed_, bind(dense.gate), bind(dense.up), hidden});
    if (gate) emit(ops::Gate{*gate, hidden});
    add_to_residual(hidden, dense.down);
  }

  void add(const Moe& moe) {
    std::vector routers{product(moe.router, Role::RouterLogits)};
    if (moe.shared) routers.push_back(product(moe.shared->gate, Role::SharedGate));
    const ops::BufferId choices = buffer(Role::Choices, 2 * moe.experts_used);
    emit(ops::Linear{normed_, routers});
    emit(ops::Route{routers.front().out, moe.experts_used, moe.renormalise, choices});
    emit(ops::Experts{normed_, choices, bind(moe.gate), bind(moe.up), bind(moe.down), residual_});
    if (moe.shared) add(moe.shared->expert, routers.back().out);
  }

  bool balances_keys_;
  ops::Program program_;
  std::vector<SharedBuffer> shared_;
  ops::BufferId residual_ = 0;
  ops::BufferId normed_ = 0;
};

}  // namespace

ops::Program lower(const ModelSpec& spec, ops::KvType key_type, bool outputs_hidden, LayerRange layers) {
  return Lowering(spec, key_type).model(spec, outputs_hidden, layers);
}

ops::Program lower(const MtpHead& mtp_head, const ModelSpec& spec, ops::KvType key_type) {
  return Lowering(spec, key_type).mtp_head(mtp_head);
}

}  // namespace tandem::model

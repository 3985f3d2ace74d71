#include "app/cli/ranks.h"

#include <algorithm>

#include <fmt/format.h>

#include "app/cli/cpu_setup.h"
#include "app/cli/gpu_setup.h"
#include "app/cli/plan_json.h"
#include "base/log_setup.h"
#include "base/os/process.h"
#include "model/architectures.h"
#include "runtime/cluster/division.h"
#include "runtime/cluster/pipeline.h"
#include "runtime/placement/layers.h"

namespace tandem::cli {
namespace {

/// What rank 0 decides for all. Threads, placement and limits on memory are each rank's own.
struct Orders {
  exec::MemoryOptions memory;
  std::optional<size_t> batch_rows, most_batch_rows;
  size_t logit_rows, draft_rows;
  ops::KvTypes kv_types;
  bool outputs_hidden;
  uint64_t other_scratch;
};

struct RankPlan {
  size_t rank;
  std::string host;
  model::LayerRange layers;
  exec::Devices devices;
  exec::RunnerOptions options;
  ops::Program program;
  exec::Plan plan;
};

/// All ranks take these steps together. A process plans its own rank, or with no link all of them.
class Negotiation {
 public:
  Negotiation(const config::Config& config, const formats::Gguf& gguf, const model::ModelSpec& spec,
              cluster::Link* link)
      : config_(config), gguf_(gguf), spec_(spec), link_(link) {
    for (size_t rank = 0; rank < config.cluster.assumed_memory.size() && link == nullptr; ++rank)
      own_.push_back({rank, "assumed"});
    if (link != nullptr) own_.push_back({link->rank(), host_name()});
  }

  RankPlan settle(const Orders& orders, std::vector<double> shares, std::optional<DrafterRecipe>& drafter) {
    require_same_model();
    find_devices(orders);
    const std::vector<uint64_t> free = gather_numbers(free_bytes);
    if (shares.empty()) shares = cluster::room_for_layers(spec_, free);
    const std::vector<model::LayerRange> ranges = cluster::divide_layers(spec_, shares);
    for (RankPlan& own : own_) {
      own.layers = ranges[own.rank];
      own.program = model::lower(spec_, orders.kv_types.keys, orders.outputs_hidden, own.layers);
      if (own.rank == 0 && drafter) own.options.drafter = drafter->place(own.devices, own.options);
    }
    if (!orders.memory.context) {
      const log::Silence silence;
      make_plans();
      const size_t context = least([](const RankPlan& own) { return own.plan.host.context; });
      for (RankPlan& own : own_) own.options.memory.context = context;
    }
    make_plans();
    const size_t sequences = least([](const RankPlan& own) { return own.plan.host.sequences; });
    const size_t spare_pages = least([](const RankPlan& own) { return own.plan.host.spare_pages; });
    const size_t checkpoints =
        least([](const RankPlan& own) { return own.plan.host.state_bytes > 0 ? own.plan.host.checkpoints : SIZE_MAX; });
    for (RankPlan& own : own_) own.plan.host.limit(sequences, spare_pages, checkpoints);
    reports_ = gather([&](const RankPlan& own) {
      return rank_as_json(own.rank, own.host, own.layers, own.plan, own.devices, gguf_);
    });
    return std::move(own_.front());
  }

  const std::vector<std::string>& reports() const { return reports_; }

 private:
  template <class Text>
  std::vector<std::string> gather(const Text& text_of) {
    std::vector<std::string> texts;
    texts.reserve(own_.size());
    for (const RankPlan& own : own_) texts.push_back(text_of(own));
    return link_ != nullptr ? link_->gather(texts.front()) : texts;
  }

  template <class Number>
  std::vector<uint64_t> gather_numbers(const Number& number_of) {
    std::vector<uint64_t> numbers;
    for (const std::string& text : gather([&](const RankPlan& own) { return std::to_string(number_of(own)); }))
      numbers.push_back(std::stoull(text));
    return numbers;
  }

  template <class Number>
  uint64_t least(const Number& number_of) {
    return std::ranges::min(gather_numbers(number_of));
  }

  void require_same_model() {
    if (link_ == nullptr) return;
    const std::vector<uint64_t> prints =
        gather_numbers([&](const RankPlan&) { return cluster::fingerprint(gguf_, spec_); });
    const std::vector<std::string> paths = link_->gather(gguf_.path().string());
    for (size_t rank = 1; link_->rank() == 0 && rank < prints.size(); ++rank) {
      if (prints[rank] == prints[0]) continue;
      fail("rank {}'s model, {}, differs from rank 0's, {}; give all ranks the same file, --override-kv and RoPE flags",
           rank, paths[rank], paths[0]);
    }
  }

  /// Ranks on one machine share its memory and its cores.
  void find_devices(const Orders& orders) {
    const std::vector<std::string> hosts = gather([](const RankPlan& own) { return own.host; });
    for (RankPlan& own : own_) {
      const size_t sharers = link_ == nullptr ? 1 : static_cast<size_t>(std::ranges::count(hosts, own.host));
      config::CpuConfig cpu = config_.cpu;
      if (!cpu.threads) cpu.threads = std::max<size_t>(1, thread_count(cpu) / sharers);
      own.devices.push_back(make_device(cpu));
      exec::RunnerOptions& options = own.options = config_.runner;
      options.memory = orders.memory;
      options.batch_rows = orders.batch_rows;
      options.most_batch_rows = orders.most_batch_rows;
      options.logit_rows = orders.logit_rows;
      options.draft_rows = orders.draft_rows;
      options.kv_types = orders.kv_types;
      options.other_scratch = orders.other_scratch;
      options.rows_to_stream = rows_to_stream(cpu);
      options.placement = add_gpus(config_, gguf_, own.devices);
      const std::vector<uint64_t>& assumed = config_.cluster.assumed_memory;
      options.assumed_memory = assumed.empty() ? own.devices.front()->available_bytes() / sharers
                                               : assumed[std::min(own.rank, assumed.size() - 1)];
    }
  }

  static uint64_t free_bytes(const RankPlan& own) {
    uint64_t bytes = std::min(*own.options.assumed_memory, own.options.memory_limit.value_or(UINT64_MAX));
    for (const size_t gpu : placement::gpus_for_layers(own.options.placement, own.devices.size()))
      bytes += own.devices[gpu]->available_bytes();
    return bytes;
  }

  void make_plans() {
    for (RankPlan& own : own_) {
      try {
        own.plan = exec::make_plan(own.program, own.devices, own.options);
      } catch (const exec::NoRoom& error) {
        fail("on rank {}, with layers {} to {}, {}", own.rank, own.layers.first, own.layers.end - 1, error.what());
      }
    }
  }

  const config::Config& config_;
  const formats::Gguf& gguf_;
  const model::ModelSpec& spec_;
  cluster::Link* link_;
  std::vector<RankPlan> own_;
  std::vector<std::string> reports_;
};

}  // namespace

void plan_ranks(const config::Config& config, const formats::Gguf& gguf, const model::ModelSpec& spec,
                const exec::RunnerOptions& options, cluster::Link* link, PlannedModel& planned) {
  const size_t ranks = link != nullptr ? link->size() : config.cluster.assumed_memory.size();
  const std::vector<double>& shares = config.cluster.shares;
  if (!shares.empty() && shares.size() != ranks)
    fail<UsageError>("--rank-split has {} shares, and there are {} ranks; give one for each", shares.size(), ranks);
  planned.whole_program = std::move(planned.program);
  const ops::Program& whole = *planned.whole_program;
  const Orders orders{
      options.memory,
      options.batch_rows,
      options.most_batch_rows,
      options.logit_rows,
      options.draft_rows,
      options.kv_types,
      whole.hidden_output.has_value(),
      cluster::Pipeline::scratch_bytes(whole, spec.width, exec::choose_capacity(whole, options), ranks)};
  for (size_t rank = 1; link != nullptr && rank < ranks; ++rank) {
    link->send(rank, {cluster::Topic::Report});
    link->send(rank, cluster::Message{cluster::Topic::Report}.put(std::array{orders}).put(shares));
  }
  Negotiation negotiation(config, gguf, spec, link);
  RankPlan own = negotiation.settle(orders, shares, planned.drafter);
  planned.program = std::move(own.program);
  planned.devices = std::move(own.devices);
  planned.plan = std::move(own.plan);
  planned.rank_reports = negotiation.reports();
}

std::unique_ptr<exec::Runner> load_ranks(PlannedModel& planned, cluster::Link& link) {
  for (size_t rank = 1; rank < link.size(); ++rank) link.send(rank, {cluster::Topic::Report});
  auto first = load_vetted(std::move(planned.program), planned.devices, std::move(planned.plan));
  std::vector<std::string> descriptions = link.gather(first->description());
  for (size_t rank = 0; rank < link.size(); ++rank) descriptions[rank] += fmt::format(" of rank {}", rank);
  return std::make_unique<cluster::Pipeline>(std::move(first), std::move(*planned.whole_program), link,
                                             fmt::format("{}", fmt::join(descriptions, ", ")));
}

void follow_one_model(const config::Config& config, cluster::Link& link) {
  cluster::Message message = link.receive(0);
  const Orders orders = message.take<std::vector<Orders>>().at(0);
  const formats::Gguf gguf = open_model(config);
  const model::ModelSpec spec = model::read_model(gguf, config.rope);
  explain_changes(config.cpu);
  std::optional<DrafterRecipe> no_drafter;
  RankPlan own = Negotiation(config, gguf, spec, &link).settle(orders, message.take<std::vector<double>>(), no_drafter);
  if (link.receive(0).topic == cluster::Topic::End) return;
  const auto runner = load_vetted(std::move(own.program), own.devices, std::move(own.plan));
  link.gather(runner->description());
  cluster::Stage(*runner, link).follow();
}

void release_ranks(cluster::Link& link) {
  for (size_t rank = 1; rank < link.size(); ++rank) link.send(rank, {cluster::Topic::End});
}

}  // namespace tandem::cli

#include "cluster/pass.h"

#include <algorithm>

#include "cluster/derived.h"
#include "os/wire.h"

namespace headrace::cluster {
namespace {

/// A small input still has this many lots for each consumer, so that all nodes get some.
constexpr int64_t kFewestLotsEach = 4;

/// The index after each stage's last segment.
std::vector<size_t> stage_ends(const PhysicalPlan& plan) {
  std::vector<size_t> ends;
  for (size_t next = 1; next < plan.segments.size(); ++next) {
    const SegmentPlan& last = plan.segments[next - 1];
    const bool is_derived = next == 1 && std::holds_alternative<DerivedInput>(plan.origin.input);
    if (is_derived || plan.segments[next].batch_rows > 0 || last.row_limit ||
        is_placed(last.concurrency) || is_placed(plan.segments[next].concurrency)) {
      ends.push_back(next);
    }
  }
  ends.push_back(plan.segments.size());
  return ends;
}

/// A plan of these segments, whose tasks come with their rows. The coordinator cuts batches, and
/// counts limits and skips.
PhysicalPlan plan_of(const PhysicalPlan& whole, std::span<const SegmentPlan> segments) {
  PhysicalPlan plan{.origin = {.name = whole.origin.name, .input = StoredInput{}},
                    .segments = {segments.begin(), segments.end()},
                    .block_bytes = whole.block_bytes,
                    .most_skips = whole.most_skips != 0 ? -1 : 0,
                    .launch = whole.launch,
                    .environment = whole.environment};
  plan.segments.front().batch_rows = 0;
  plan.segments.back().row_limit.reset();
  return plan;
}

bool reads_store(const Split::Contents& contents) {
  return std::holds_alternative<StoredInput>(contents.plan->origin.input) ||
         std::ranges::any_of(contents.inputs, [](const Catalog::Hold& input) {
           return reads_store(Catalog::item_of<Split>(input)->contents());
         });
}

}  // namespace

Pass::Pass(Means means, Split::Contents contents, const Start& start)
    : means_(means),
      contents_(std::move(contents)),
      began_(means.fleet.now),
      skips_left_(contents_.plan->most_skips) {
  const PhysicalPlan& plan = *contents_.plan;
  const std::optional<Spread::Sink>& sink = contents_.spread->sink;
  const auto headstarts = config_for(plan, {}, 1).headstarts(start.from, start.done);
  const std::vector<size_t> ends = stage_ends(plan);
  const bool has_inputs = std::holds_alternative<DerivedInput>(plan.origin.input);
  const int64_t stages = (std::ssize(ends) + (sink ? 1 : 0) + (has_inputs ? 1 : 0)) * start.sharers;
  for (size_t first = 0; const size_t end : ends) {
    Crew::Terms terms{plan_of(plan, std::span(plan.segments).subspan(first, end - first)),
                      end == plan.segments.size() ? start.outcome : Outcome{}, stages};
    auto supply = first == 0 ? origin_supply(start, terms)
                             : batch_supply(output(), plan.segments[first].batch_rows);
    sched::Headstart headstart = headstarts[end - 1];
    headstart.begins_stage = headstarts[first].begins_stage;
    headstart.tasks = headstarts[first].tasks;
    stages_.emplace_back(means.fleet, std::make_shared<Crew>(means.fleet, std::move(terms)),
                         std::move(supply),
                         Stage::Config{.headstart = std::move(headstart),
                                       .row_limit = plan.segments[end - 1].row_limit,
                                       .tolerate = std::bind_front(&Pass::tolerate, this)});
    first = end;
  }
  if (!sink) return;
  Crew::Terms terms{.plan = plan_of(plan, {&sink->segment, 1}), .stages = stages};
  terms.plan.most_skips = 0;
  stages_.emplace_back(means.fleet, std::make_shared<Crew>(means.fleet, std::move(terms)),
                       bundle_supply(means.fleet, output(), sink->bundle),
                       Stage::Config{.makes_receipts = true});
}

Pass::~Pass() {
  while (!stages_.empty()) stages_.pop_back();  // each reads the one before
}

std::unique_ptr<Supply> Pass::origin_supply(const Start& start, Crew::Terms& terms) {
  const PhysicalPlan& plan = *contents_.plan;
  const Source::Layout layout = contents_.spread->layout;
  const int64_t task_bytes = std::max<int64_t>(layout.blocks_per_task, 1) * plan.block_bytes;
  // A sink's bundle should be one node's rows.
  const auto& sink = contents_.spread->sink;
  const int64_t fewest = sink ? kFewestLotsEach * means_.fleet.size()
                              : std::max(kFewestBlocks, kFewestLotsEach * start.consumers);
  const int64_t bytes = std::max(start.lot_bytes, sink ? sink->bundle.min_bytes : 0);
  const Lots lots{start.epoch, start.from.origin,
                  std::max<int64_t>(std::min(bytes / task_bytes, layout.tasks / fewest), 1)};
  lot_bytes_ = lots.tasks * task_bytes;
  if (const auto* source = std::get_if<SourceSpec>(&plan.origin.input)) {
    terms.plan.origin.input = for_readers(*source);
    terms.plan.origin.order = plan.origin.order;
    return source_supply(means_.loop, means_.io, plan, lots);
  }
  if (std::holds_alternative<StoredInput>(plan.origin.input)) {
    return stored_supply(Catalog::item_of<Store>(contents_.inputs.at(0))->blocks, plan, lots);
  }
  const Derived derived{means_, contents_, start, terms.stages};
  auto& input = terms.plan.origin.input.emplace<DerivedInput>(derived.input());
  for (const auto share : {exchange_supply, relay_supply, mixer_supply}) {
    if (auto supply = share(derived, input.derivation)) return supply;
  }
  // One node does it all, and reads the inputs as any consumer would. To be able to do it again
  // is not worth keeping a dataset in memory that the user has dropped.
  if (!reads_store(contents_)) terms.holds.assign(contents_.inputs.begin(), contents_.inputs.end());
  Draft draft{.jobs = {{{wire::encode(protocol::DerivedTask{start.epoch})}, lots.from}}};
  return std::make_unique<ListSupply>(std::deque{std::move(draft)});
}

bool Pass::tolerate(const std::string& note) {
  if (skips_left_ == 0) return false;
  if (skips_left_ > 0) --skips_left_;
  setbacks_.add_skip(note);
  return true;
}

void Pass::release() {
  for (size_t index = 0; index < stages_.size(); ++index) {
    if (!stages_[index].release()) continue;
    for (size_t before = 0; before < index; ++before) stages_[before].abandon();
  }
}

void Pass::schedule(const Audience& audience, bool is_awaited) {
  for (size_t index = stages_.size(); index-- > 0;) {
    is_awaited = stages_[index].schedule(audience, is_awaited);
  }
}

void Pass::fill(Store& store) {
  try {
    store.take_from(output(), name());
    if (output().closed()) store.empty_schema = empty_schema();
  } catch (const Error& error) {
    stages_.back().abandon();
    output().close(std::make_shared<Error>(error));
  }
}

bool Pass::is_making(NodeId node) const {
  return std::ranges::any_of(stages_, [&](const Stage& stage) { return stage.has_unit_on(node); });
}

std::string Pass::awaited() const {
  std::string cause;
  for (size_t index = stages_.size(); cause.empty() && index-- > 0;)
    cause = stages_[index].awaited();
  return cause;
}

Stats Pass::stats() const {
  Stats stats;
  for (const Stage& stage : stages_) append(stats, stage.stats());
  append(stats, {.skips = setbacks_.skips(), .skipped = setbacks_.skipped()});
  stats.seconds = std::chrono::duration<double>(means_.fleet.now - began_).count();
  const StageStats& last = stats.stages.at(stats.stages.size() - (has_sink() ? 2 : 1));
  if (const int64_t tasks = contents_.spread->layout.tasks; tasks > 0 && last.rows > 0) {
    const int64_t begun = std::max<int64_t>(stats.stages.front().tasks, 1);
    stats.expected_rows = scaled(last.rows, std::max(tasks, begun), begun);
  }
  return stats;
}

std::vector<std::string> Pass::take_warnings() {
  std::vector<std::string> warnings = setbacks_.take_warnings();
  for (Stage& stage : stages_)
    std::ranges::move(stage.take_warnings(), std::back_inserter(warnings));
  return warnings;
}

}  // namespace headrace::cluster

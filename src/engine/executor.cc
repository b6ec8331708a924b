#include "engine/executor.h"

#include <functional>

namespace headrace {
namespace {

/// How often the cells are read of consumers that are too slow to send a signal.
constexpr std::chrono::milliseconds kPollInterval{200};
/// Free pages outlast a pipeline by this long, for the next epoch.
constexpr std::chrono::seconds kIdleAfter{1};

}  // namespace

Executor::Executor(EventLoop& loop, Storage& storage, const protocol::Welcome& welcome,
                   Workers::Means means)
    : loop_(loop),
      storage_(storage),
      cores_(welcome.cores),
      scheduler_(storage.budget(), storage.pages(), welcome.cores),
      workers_(
          loop, storage, welcome, means, scheduler_,
          {std::bind_front(&Executor::on_done, this), std::bind_front(&Executor::on_skipped, this),
           std::bind_front(&Executor::on_upstream, this),
           std::bind_front(&Executor::on_work, this)}),
      fetcher_(loop, storage, welcome.cores),
      spiller_(loop, storage) {}

void Executor::enter(const std::shared_ptr<Split>& split, int32_t rank, sched::Appetite appetite,
                     Outlet& outlet) {
  split->check_ready(rank);
  outlet.allocate_cell(storage_);
  const auto earlier = std::ranges::find_if(seats_, [&](const auto& entry) {
    return entry.second.split == split && entry.second.rank == rank;
  });
  if (earlier != seats_.end()) {
    Outlet& superseded = *earlier->first;
    superseded.supersede();
    superseded.send(protocol::Ended{});
    leave(superseded);
  }
  update_time();
  sched::Epochs::Entry entry = split->epochs().enter(rank, appetite);
  outlet.open(split->plan().segments.back().name, std::move(entry.start));
  if (entry.kind != sched::Epochs::Entry::Kind::kJoined) begin(entry, split);
  pipelines_.at(entry.pipeline).outlets[rank] = &outlet;
  seats_[&outlet] = {split, entry.pipeline, rank};
}

Feed::Listener Executor::feed_listener(sched::PipelineId id) {
  return [this, id](int64_t count, bool last, sched::Failure failure) {
    scheduler_.add_tasks(id, count);
    if (last) scheduler_.end_tasks(id, std::move(failure));
  };
}

Executor::Pipeline& Executor::add_pipeline(sched::PipelineId id,
                                           std::shared_ptr<const PhysicalPlan> plan,
                                           int64_t first_task) {
  auto meter = std::make_unique<Meter>(scheduler_, id, plan, cores_, first_task);
  return pipelines_[id] = {.plan = std::move(plan),
                           .meter = std::move(meter),
                           .spilled_before = storage_.spilled()};
}

sched::PipelineId Executor::start(const std::shared_ptr<const PhysicalPlan>& plan, Taker& taker) {
  const sched::PipelineId id = scheduler_.start(config_for(*plan, {}, cores_));
  try {
    auto feed = std::make_unique<Feed>(fetcher_, *plan, feed_listener(id));
    Pipeline& pipeline = add_pipeline(id, plan, 0);
    pipeline.feed = std::move(feed);
    pipeline.taker = &taker;
  } catch (const std::exception&) {
    scheduler_.stop(id);
    throw;
  }
  ++takers_;
  scheduler_.join(id, 0, {.prefetch = 2});
  workers_.open(id, plan);
  return id;
}

void Executor::stop(sched::PipelineId id) {
  pipelines_.at(id).taker = nullptr;
  --takers_;
  scheduler_.stop(id);
}

void Executor::begin(const sched::Epochs::Entry& entry, const std::shared_ptr<Split>& split) {
  const sched::PipelineId id = entry.pipeline;
  Pipeline& pipeline = add_pipeline(id, split->contents().plan, entry.from.task);
  pipeline.split = split;
  if (entry.kind == sched::Epochs::Entry::Kind::kEmpty) {
    scheduler_.end_tasks(id, nullptr);
    return;
  }
  workers_.open(id, pipeline.plan);
  const Feed::Listener listener = feed_listener(id);
  try {
    const bool is_stored = std::holds_alternative<StoredInput>(split->plan().origin.input);
    const auto store =
        is_stored ? Catalog::item_of<Store>(split->contents().inputs.at(0)) : nullptr;
    pipeline.feed = std::make_unique<Feed>(loop_, io_, fetcher_, split->plan(), store.get(),
                                           entry.epoch, entry.from, listener);
  } catch (const std::exception& error) {
    listener(0, true, protocol::Problem::of(error).failure());
  }
}

void Executor::took(Outlet& outlet) {
  const auto seat = seats_.find(&outlet);
  if (seat == seats_.end()) return;
  update_time();
  const int64_t rows = outlet.newly_taken();
  scheduler_.take(seat->second.pipeline, seat->second.rank, rows);
  pipelines_.at(seat->second.pipeline).meter->add_taken(rows);
  storage_.recharge(seat->second.charges, outlet.bytes_held());
}

void Executor::explain(Outlet& outlet) {
  const auto seat = seats_.find(&outlet);
  if (seat == seats_.end()) return;
  const Pipeline& pipeline = pipelines_.at(seat->second.pipeline);
  const sched::Wait wait = scheduler_.waits_for(seat->second.pipeline);
  std::string cause = pipeline.feed ? pipeline.feed->awaited() : "";
  if (cause.empty()) cause = "the metadata of " + pipeline.plan->origin.name;
  if (const auto* slow = std::get_if<sched::WaitsForRank>(&wait)) {
    cause = "rank " + std::to_string(slow->rank) + " of the split to take its rows";
  } else if (const auto* task = std::get_if<sched::TaskId>(&wait)) {
    cause = "task " + std::to_string(task->index) + " of " +
            pipeline.plan->segments[task->segment].name;
    const std::string descriptor = workers_.descriptor_of(*task);
    const std::string file = descriptor.empty() ? "" : pipeline.feed->describe(descriptor);
    if (!file.empty()) cause += ", which reads " + file;
  }
  outlet.send(protocol::Notice{"The next batch is still waiting for " + cause + "."});
}

Stats Executor::stats(sched::PipelineId id, bool forecasts) {
  const Pipeline& pipeline = pipelines_.at(id);
  Stats stats =
      pipeline.meter->stats(pipeline.feed ? pipeline.feed->forecast(forecasts) : Feed::Forecast{});
  // A cluster's node counts the spills of each of its pipelines itself.
  const int64_t spilled = storage_.spilled() - pipeline.spilled_before;
  append(stats, {.skips = pipeline.setbacks.skips(),
                 .skipped = pipeline.setbacks.skipped(),
                 .spilled_bytes = pipeline.taker == nullptr ? spilled : 0});
  stats.budget_bytes = storage_.budget().limit();
  for (const ConsumerStats& consumer : pipeline.departed) set_consumer(stats, consumer);
  for (const auto& [rank, outlet] : pipeline.outlets) set_consumer(stats, outlet->stats());
  if (const auto split = pipeline.split.lock()) stats.equal = split->dealing().keeps_step();
  return stats;
}

Stats Executor::stats(Outlet& outlet) {
  took(outlet);
  const auto seat = seats_.find(&outlet);
  return seat == seats_.end() ? Stats{} : stats(seat->second.pipeline, /*forecasts=*/true);
}

std::optional<std::string> Executor::empty_schema(sched::PipelineId id) const {
  const auto& first = pipelines_.at(id).empty_schema;
  return first ? std::optional(first->second) : std::nullopt;
}

Stats Executor::leave(Outlet& outlet) {
  took(outlet);
  const auto entry = seats_.extract(&outlet);
  if (!entry) return {};
  const Seat& seat = entry.mapped();
  Stats so_far = *seat.split->contents().latest = stats(seat.pipeline);
  Pipeline& pipeline = pipelines_.at(seat.pipeline);
  pipeline.departed.push_back(outlet.stats());
  pipeline.outlets.erase(seat.rank);
  pipeline.spilled.erase(seat.rank);
  scheduler_.leave(seat.pipeline, seat.rank);
  return so_far;
}

void Executor::on_done(sched::TaskId task, const protocol::Done& done, Feed::Task source) {
  const auto found = pipelines_.find(task.pipeline);
  if (found == pipelines_.end()) return;
  Pipeline& pipeline = found->second;
  if (done.problem) {
    const int32_t retries = pipeline.plan->segments[task.segment].concurrency.retries;
    if (sched::Failure failure = pipeline.setbacks.judge(task, done, std::move(source), retries)) {
      scheduler_.finish(task, std::move(failure));
    } else {
      scheduler_.restart(task);
    }
    notify(pipeline);
    return;
  }
  scheduler_.finish(task, nullptr);
  if (done.empty_schema && task.segment + 1 == std::ssize(pipeline.plan->segments) &&
      (!pipeline.empty_schema || task.index < pipeline.empty_schema->first)) {
    pipeline.empty_schema = {task.index, *done.empty_schema};
  }
}

void Executor::on_skipped(sched::TaskId task, const protocol::Skipped& skipped) {
  const auto found = pipelines_.find(task.pipeline);
  if (found == pipelines_.end()) return;
  const std::string descriptor = workers_.descriptor_of(task);
  const std::string file = descriptor.empty() ? "" : found->second.feed->describe(descriptor);
  scheduler_.skip(task, {skipped.problem.failure(), describe_skip(task, skipped, file)});
}

void Executor::on_upstream(sched::TaskId task, const protocol::FromUpstream& report) {
  const auto found = pipelines_.find(task.pipeline);
  if (found == pipelines_.end()) return;
  Pipeline& pipeline = found->second;
  if (const auto* latest = std::get_if<protocol::InputStats>(&report.event)) {
    pipeline.meter->set_input(*latest);
  } else {
    warn(pipeline, std::get<protocol::Notice>(report.event).text);
  }
}

void Executor::on_work(sched::TaskId task, std::span<const double> seconds) {
  const auto found = pipelines_.find(task.pipeline);
  if (found != pipelines_.end()) found->second.meter->add_work(task.segment, seconds);
}

void Executor::warn(Pipeline& pipeline, std::string text) {
  if (pipeline.taker != nullptr) {
    pipeline.taker->warn(std::move(text));
  } else if (!pipeline.outlets.empty()) {
    pipeline.outlets.begin()->second->send(protocol::Notice{std::move(text)});
  }
}

void Executor::notify(Pipeline& pipeline) {
  if (pipeline.outlets.empty() && pipeline.taker == nullptr) return;
  for (std::string& text : pipeline.setbacks.take_warnings()) warn(pipeline, std::move(text));
}

Outlet* Executor::outlet_of(sched::PipelineId pipeline, int32_t rank) {
  const auto& outlets = pipelines_.at(pipeline).outlets;
  const auto found = outlets.find(rank);
  return found == outlets.end() ? nullptr : found->second;
}

void Executor::apply(const sched::Start& start) {
  try {
    Pipeline& pipeline = pipelines_.at(start.task.pipeline);
    Setbacks::Retry attempt;
    if (start.again) {
      attempt = pipeline.setbacks.take_retry(start.task);
    } else if (start.task.segment == 0) {
      must_advance_ |= pipeline.feed->is_remote();  // the next may now be fetched
      attempt.source = pipeline.feed->pop();
    }
    workers_.run(start.task, std::move(attempt.source), start.inputs, attempt.progress);
  } catch (const std::exception& error) {
    scheduler_.finish(start.task, protocol::Problem::of(error).failure());
    must_advance_ = true;
  }
}

void Executor::apply(const sched::Cancel& cancel) {
  workers_.cancel(cancel.task);
  pipelines_.at(cancel.task.pipeline).setbacks.forget(cancel.task);
}

void Executor::apply(const sched::Tolerate& tolerated) {
  Pipeline& pipeline = pipelines_.at(tolerated.pipeline);
  if (pipeline.taker != nullptr) return pipeline.taker->tolerate(tolerated);
  pipeline.setbacks.add_skip(tolerated.note);
  notify(pipeline);
}

void Executor::apply(const sched::Deliver& deliver) {
  Placed placed = Placed::of(deliver.piece);
  if (Taker* taker = pipelines_.at(deliver.pipeline).taker) {
    return taker->deliver(std::move(placed), deliver.dealt);
  }
  if (!deliver.piece.extent) {
    std::deque<Placed>& spilled = pipelines_.at(deliver.pipeline).spilled.at(deliver.rank);
    placed = std::move(spilled.front());
    spilled.pop_front();
  }
  Outlet& outlet = *outlet_of(deliver.pipeline, deliver.rank);
  try {
    outlet.deliver(std::move(placed), deliver.dealt);
  } catch (const Error& error) {
    outlet.send(protocol::Ended{protocol::Problem::of(error)});
  }
}

void Executor::apply(const sched::Spill& spill) {
  Pipeline& pipeline = pipelines_.at(spill.pipeline);
  const std::string rank = "rank " + std::to_string(spill.rank) + " of a streaming split";
  if (const auto split = pipeline.split.lock(); split && !split->warned_of_spill) {
    for (const auto& [other, outlet] : pipeline.outlets) {
      if (other == spill.rank || std::exchange(split->warned_of_spill, true)) continue;
      outlet->send(protocol::Notice{"Since " + rank + " has taken no rows for " +
                                    std::to_string(sched::kAbsence.count() / 1000) +
                                    " s while another waits, its share goes to disk, in " +
                                    storage_.spill_folder() + "."});
    }
  }
  spiller_.spill(spill.piece, [this, id = spill.pipeline, index = spill.rank, rank](
                                  Placed placed, sched::Failure failure) {
    const auto found = pipelines_.find(id);
    if (found == pipelines_.end()) return;
    if (failure) {
      failure = std::make_shared<Error>(ErrorKind::kIo,
                                        "the share of " + rank + " could not be kept in " +
                                            storage_.spill_folder() + ": " + failure->what());
    } else {
      found->second.spilled[index].push_back(std::move(placed));
    }
    scheduler_.spilled(id, index, std::move(failure));
  });
}

void Executor::apply(const sched::End& end) {
  if (Taker* taker = pipelines_.at(end.pipeline).taker) return taker->fail(end.failure);
  protocol::Ended ended{.empty_schema = empty_schema(end.pipeline)};
  if (end.failure) ended.problem = protocol::Problem::of(*end.failure);
  Outlet* outlet = outlet_of(end.pipeline, end.rank);
  seats_.at(outlet).split->unfinished.erase(end.rank);
  outlet->send(std::move(ended));
}

void Executor::update_time() {
  scheduler_.set_time(std::chrono::duration_cast<sched::Time>(Clock::now() - created_));
}

void Executor::pass_on_warning() {
  if (seats_.empty() && takers_ == 0) return;
  const std::optional<Workers::Warning> warning = workers_.take_warning();
  if (!warning) return;
  if (const auto found = pipelines_.find(warning->pipeline);
      found != pipelines_.end() && found->second.taker != nullptr) {
    return warn(found->second, warning->text);
  }
  if (seats_.empty()) return;
  const auto own = std::ranges::find(seats_, warning->pipeline,
                                     [](const auto& seat) { return seat.second.pipeline; });
  (own != seats_.end() ? own : seats_.begin())->first->send(protocol::Notice{warning->text});
}

bool Executor::advance() {
  const Clock::time_point now = Clock::now();
  if (now - last_polled_ >= kPollInterval) {
    last_polled_ = now;
    for (const auto& [outlet, seat] : seats_) took(*outlet);
  }
  update_time();
  do {
    must_advance_ = false;
    for (const auto& [id, pipeline] : pipelines_) {
      if (pipeline.feed) pipeline.feed->advance();
    }
    for (const sched::Action& action : scheduler_.advance()) {
      std::visit([this](const auto& decided) { apply(decided); }, action);
    }
  } while (must_advance_);
  pass_on_warning();
  std::erase_if(pipelines_, [this](const auto& entry) { return !scheduler_.running(entry.first); });
  for (const auto& [id, pipeline] : pipelines_) {
    pipeline.meter->observe(now, pipeline.feed && pipeline.feed->waits_for_storage(),
                            storage_.budget().in_use());
  }

  if (std::exchange(was_busy_, !seats_.empty() || takers_ > 0) || was_busy_) last_busy_ = now;
  storage_.trim(/*idle=*/now - last_busy_ >= kIdleAfter);
  return workers_.enforce_deadlines() || scheduler_.minds_time() ||
         (!was_busy_ && storage_.pages().warm() > 0);
}

}  // namespace headrace

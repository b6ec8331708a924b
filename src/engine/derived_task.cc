#include "engine/derived_task.h"

#include <arrow/table.h>

#include <algorithm>
#include <mutex>

#include "block/ipc.h"
#include "block/schema.h"
#include "derive/derive.h"
#include "engine/stream.h"
#include "os/interrupt.h"

namespace headrace {
namespace {

/// The cache's half has room for the buffers of two sorts, one feeding the other.
constexpr int64_t kSortsPerBudget = 4;
constexpr std::chrono::milliseconds kFirstReport{100};
constexpr std::chrono::seconds kLongestReport{1};

class StreamUpstream final : public Upstream {
 public:
  StreamUpstream(const std::shared_ptr<Session>& session, const protocol::CopySplit& copy,
                 int64_t input, const UpstreamListener& listener)
      : split_(session, session->call<protocol::Held>(copy)),
        from_(copy.from),
        stream_(session, split_.id(), 0,
                {.prefetch = 2,
                 .remembers_places = true,
                 .is_inner = true,
                 .on_wait = throw_if_interrupted,
                 .on_notice = listener.notice,
                 .on_progress = std::bind_front(&StreamUpstream::report, this),
                 .quiet = kFirstReport}),
        input_(input),
        listener_(listener) {}

  ~StreamUpstream() override {
    try {
      stream_.close();
      report(stream_.stats());
    } catch (const std::exception&) {  // NOLINT(*-empty-catch): only statistics are lost
    }
  }

  Table next() override {
    throw_if_interrupted();
    const Table block = stream_.next();
    return block ? conform(block, stream_.schema()) : nullptr;
  }
  [[nodiscard]] Schema schema() const override { return stream_.schema(); }
  void hold(int64_t bytes) override { stream_.hold(bytes); }
  Place place_of(int64_t row) override {
    const std::shared_ptr<Ledger> ledger = stream_.ledger();
    return ledger ? ledger->place_of(row) : from_;
  }

 private:
  /// A task that is cancelled is not heard any more, so it does not wait for the end to say.
  std::chrono::duration<double> report(const Stats& stats) {
    listener_.stats({input_, stats});
    return std::clamp<std::chrono::duration<double>>(
        std::chrono::duration<double>(stats.seconds / 4), kFirstReport, kLongestReport);
  }

  Handle split_;
  Place from_;
  Stream stream_;
  int64_t input_;
  const UpstreamListener& listener_;
};

class GivenUpstream final : public Upstream {
 public:
  /// `schema` may be null.
  GivenUpstream(std::span<const Shelved> blocks, const Schema& schema, Place start,
                const std::string& name)
      : blocks_(blocks), widest_(name), start_(std::move(start)) {
    if (schema) widest_.add(schema);
  }

  Table next() override {
    throw_if_interrupted();
    if (blocks_.empty()) return nullptr;
    const Table block = std::exchange(blocks_, blocks_.subspan(1)).front()();
    widest_.add(block->schema());
    return conform(block, widest_.get());
  }
  [[nodiscard]] Schema schema() const override { return widest_.get(); }
  void hold(int64_t /*bytes*/) override {}
  Place place_of(int64_t row) override { return start_.at(row); }

 private:
  std::span<const Shelved> blocks_;
  WidestSchema widest_;
  Place start_;
};

/// Tables put aside in the engine's cache or its spill file. Thread-safe.
class Shelf {
 public:
  explicit Shelf(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  Shelved put(const Table& table) {
    const EncodedBlock block(*table);
    std::vector<Fd> descriptors;
    const auto location = session_->call<protocol::Location>(
        protocol::Shelve{block.size(), table->num_rows()}, &descriptors);
    const auto item = std::make_shared<Item>(Item{session_->pin(location)});
    session_->write(block, location, descriptors);
    if (location.on_disk) item->file = one_file(std::move(descriptors));
    return [session = session_, location, item] {
      static const std::vector<Fd> none;
      return session->load(location, item->file ? *item->file : none, item->pin);
    };
  }

 private:
  using File = std::shared_ptr<const std::vector<Fd>>;
  struct Item {
    std::shared_ptr<const void> pin;
    File file;  // dropped before the pin
  };

  /// All that is pinned on disk at one time is in one file, so one descriptor serves.
  File one_file(std::vector<Fd> descriptors) {
    const std::scoped_lock lock(mutex_);
    File file = file_.lock();
    if (!file) file_ = file = std::make_shared<const std::vector<Fd>>(std::move(descriptors));
    return file;
  }

  std::shared_ptr<Session> session_;
  std::mutex mutex_;  // guards file_
  std::weak_ptr<const std::vector<Fd>> file_;
};

}  // namespace

void run_derived(const protocol::Welcome& welcome, const protocol::Load& segment,
                 const protocol::DerivedTask& task, std::span<const Shelved> given,
                 const Waypoint& from, const UpstreamListener& listener,
                 const DerivedOutputs& outputs) {
  const DerivedInput& input = segment.derived.value();  // NOLINT(*-optional-access)
  const std::shared_ptr<Session> session = Session::connect(welcome.address);
  Shelf shelf(session);
  const Epoch epoch = task.epoch;
  const std::string name = segment.name.substr(0, segment.name.find("->"));
  const auto open = [&](const Opening& opening) -> std::unique_ptr<Upstream> {
    if (task.given) {
      const bool is_first = opening.input == 0;
      return std::make_unique<GivenUpstream>(
          is_first ? given.first(given.size() - (task.given->last_is_apart ? 1 : 0))
                   : given.last(1),
          is_first && task.given->schema ? decode_schema(*task.given->schema) : nullptr,
          opening.from, "the input of " + name);
    }
    const protocol::CopySplit copy{.split = input.splits.at(opening.input),
                                   .epoch = epoch.of_input(opening.input),
                                   .order = opening.order,
                                   .from = opening.from};
    return std::make_unique<StreamUpstream>(session, copy, opening.input, listener);
  };
  const Workshop workshop{.name = name,
                          .inputs = input.splits.size(),
                          .open = open,
                          .shelve = [&](const Table& table) { return shelf.put(table); },
                          .block_bytes = segment.block_bytes,
                          .memory_bytes = std::max<int64_t>(welcome.budget / kSortsPerBudget, 1),
                          .threads = welcome.cores,
                          .epoch = epoch,
                          .first_row = task.given ? task.given->first_row : 0,
                          .input_bytes = task.given ? task.given->bytes : 0,
                          .rows = input.rows,
                          .schema = input.schema ? decode_schema(*input.schema) : nullptr,
                          .emit_gathered = outputs.emit_gathered,
                          .mark = outputs.mark,
                          .resumed = from};
  derive(input.derivation, workshop, outputs.emit);
}

}  // namespace headrace

#include "api/functions.h"

#include <arrow/table.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "api/access.h"
#include "api/job.h"
#include "os/fork.h"
#include "os/wire.h"

namespace headrace::data::detail {

struct FunctionScope::Shared {
  /// Keeps the exception that is being handled, and returns what stands for it in the engine.
  Error keep_exception(const std::string& stage) {
    std::string summary = stage + " threw";
    try {
      throw;
    } catch (const std::exception& error) {
      summary += std::string(": ") + error.what();
    } catch (...) {  // NOLINT(*-empty-catch): it has no message
    }
    const std::scoped_lock lock(mutex);
    thrown.push_back(std::current_exception());
    return {ErrorKind::kUser, summary, wire::encode(thrown.size() - 1)};
  }

  std::mutex mutex;  // guards all below
  std::condition_variable released;
  std::vector<std::shared_ptr<const BatchFunction>> functions;
  std::vector<std::exception_ptr> thrown;
  int64_t borrowers = 0;
};

namespace {

using Shared = FunctionScope::Shared;

constexpr std::chrono::seconds kPatience{30};

thread_local bool is_worker = false;

struct Ticket {
  uint64_t scope = 0;
  size_t function = 0;
  static auto fields(auto& s) { return std::tie(s.scope, s.function); }
};

struct Scopes {
  std::mutex& mutex = new_fork_safe_mutex();  // guards the others
  std::map<uint64_t, std::shared_ptr<Shared>> open;
  uint64_t next_id = 0;
};

Scopes& scopes() {
  static auto* const all = new Scopes;  // never destroyed: a static iterator may outlive it
  return *all;
}

/// Keeps a scope from ending.
class Loan {
 public:
  explicit Loan(uint64_t scope) {
    const std::scoped_lock lock(scopes().mutex);
    const auto found = scopes().open.find(scope);
    if (found == scopes().open.end()) throw Error(ErrorKind::kEngine, "the pass has ended");
    shared_ = found->second;
    const std::scoped_lock inner(shared_->mutex);
    ++shared_->borrowers;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    const std::scoped_lock lock(shared_->mutex);
    if (--shared_->borrowers == 0) shared_->released.notify_all();
  }

  Shared* operator->() const { return shared_.get(); }

 private:
  std::shared_ptr<Shared> shared_;
};

/// Unwinds a generator. It is no std::exception, so that a handler for those lets it pass.
struct Unwind {};

/// Neighbouring functions, which hand each other their batches as they are.
class FunctionChain final : public Operator {
 public:
  FunctionChain(const std::vector<Step>& steps, std::function<void(size_t)> enter_step)
      : loan_(ticket_of(steps.front()).scope), enter_step_(std::move(enter_step)) {
    for (const Step& step : steps) {
      std::unique_lock lock(loan_->mutex);
      const BatchFunction& function = *loan_->functions.at(ticket_of(step).function);
      lock.unlock();
      emits_last_ &= !function.is_generator();
      try {
        stages_.push_back({step.name, function.start()});
      } catch (...) {
        throw loan_->keep_exception(step.name);
      }
    }
  }

  void process(Block block, const Emit& emit) override {
    // As in Python, a function never sees a batch with no rows.
    if (block.table->num_rows() == 0) return;
    Batch batch = Access::batch_of(block);
    block = {};
    run_from(0, std::move(batch), emit);
  }
  [[nodiscard]] bool emits_last() const override { return emits_last_; }

 private:
  struct Stage {
    std::string name;
    BatchFunction::Call call;
  };

  static Ticket ticket_of(const Step& step) {
    return wire::decode<Ticket>(std::get<Udf>(step.op).payload);
  }

  void run_from(size_t index, Batch batch, const Emit& emit) {
    const bool is_free = index > 0 && Access::hand_over(batch);
    if (index == stages_.size()) return emit({Access::table_of(batch), is_free});
    if (batch.num_rows() == 0) return;
    // What comes from downstream must reach the engine as it is, whatever the generator catches.
    std::exception_ptr downstream;
    const Yield yield = [&, thread = std::this_thread::get_id()](Batch made) {
      if (thread != std::this_thread::get_id()) {
        throw InvalidError("a generator must yield on the thread that called it");
      }
      Access::require_rows(made);  // here, it is the function's own error
      try {
        if (!downstream) run_from(index + 1, std::move(made), emit);
      } catch (...) {
        downstream = std::current_exception();
      }
      if (downstream) throw Unwind();  // NOLINT(*-exception-baseclass)
      enter_step_(index);
    };
    enter_step_(index);
    try {
      stages_[index].call(std::move(batch), yield);
    } catch (...) {
      if (!downstream) throw loan_->keep_exception(stages_[index].name);
    }
    if (downstream) std::rethrow_exception(downstream);
  }

  Loan loan_;  // the first, so that it ends after the callables
  std::function<void(size_t)> enter_step_;
  std::vector<Stage> stages_;
  bool emits_last_ = true;
};

class FunctionHost final : public UdfHost {
 public:
  void enter(const std::string& /*environment*/, int /*threads*/,
             const std::vector<std::string>& /*gpus*/) override {
    is_worker = true;
  }
  std::unique_ptr<Operator> open(const std::vector<Step>& steps, int64_t /*block_bytes*/,
                                 std::function<void(size_t)> enter_step) override {
    return std::make_unique<FunctionChain>(steps, std::move(enter_step));
  }
  void run_lane(const std::function<void()>& serve) override { serve(); }
};

}  // namespace

UdfHost& function_host() {
  static auto* const host = new FunctionHost;
  return *host;
}

bool is_worker_thread() { return is_worker; }

FunctionScope::FunctionScope()
    : generation_(fork_generation()), shared_(std::make_shared<Shared>()) {
  const std::scoped_lock lock(scopes().mutex);
  id_ = scopes().next_id++;
  scopes().open[id_] = shared_;
}

FunctionScope::~FunctionScope() {
  if (generation_ != fork_generation()) return;  // the workers are the parent's
  {
    const std::scoped_lock lock(scopes().mutex);
    scopes().open.erase(id_);
  }
  std::unique_lock lock(shared_->mutex);
  const auto is_free = [this] { return shared_->borrowers == 0; };
  if (!shared_->released.wait_for(lock, kPatience, is_free)) {
    lock.unlock();
    warn("A pass has ended, and is still waiting for a call of one of its functions to return.");
    lock.lock();
    shared_->released.wait(lock, is_free);
  }
  // Here and not on a worker's thread, which may be the last to have the rest.
  const auto mine = std::pair(std::move(shared_->functions), std::move(shared_->thrown));
  lock.unlock();
}

std::string FunctionScope::add(std::shared_ptr<const BatchFunction> function) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->functions.push_back(std::move(function));
  return wire::encode(Ticket{id_, shared_->functions.size() - 1});
}

void FunctionScope::rethrow(const Error& error) const {
  if (error.kind() != ErrorKind::kUser || error.detail().empty()) return;
  const std::scoped_lock lock(shared_->mutex);
  std::rethrow_exception(shared_->thrown.at(wire::decode<size_t>(error.detail())));
}

}  // namespace headrace::data::detail

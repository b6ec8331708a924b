// Python functions as the engine's operators, inside a worker process.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "block/schema.h"
#include "engine/runner.h"
#include "headrace/error.h"
#include "ops/operator.h"

namespace headrace::bindings {
namespace {

/// Runs `action` under the GIL. The host packs whatever Python raises, for the consumer to raise.
template <class Action>
auto in_python(nb::handle host, const std::string& stage, Action action) {
  const GilHeld held;
  try {
    return action();
  } catch (const nb::python_error& error) {
    if (error.traceback().is_valid())
      PyException_SetTraceback(error.value().ptr(), error.traceback().ptr());
    const nb::object packed = host.attr("pack")(error.value(), stage);
    const auto summary = nb::cast<std::string>(packed[0]);
    std::string detail = to_string(nb::cast<nb::bytes>(packed[1]));
    if (nb::cast<bool>(packed[2]))
      throw RetriableError(ErrorKind::kUser, summary, std::move(detail));
    throw Error(ErrorKind::kUser, summary, std::move(detail));
  }
}

class PythonChain final : public Operator {
 public:
  PythonChain(nb::handle host, std::string name, const nb::object& opened)
      : host_(host), name_(std::move(name)), run_(opened[0]), is_at_last_(opened[1]) {}

  void process(Block block, const Emit& emit) override {
    const Reference outputs =
        in_python(host_, name_, [&] { return Reference(run_.get()(std::move(block))); });
    // The generator stays at its yield, and its arrays untouched, until `emit` has copied them.
    while (const std::optional<Block> made =
               in_python(host_, name_, [&] { return next(outputs); })) {
      emit({mark_guesses(made->table), made->writable});
    }
  }

  [[nodiscard]] bool emits_last() const override { return emits_last_; }

 private:
  std::optional<Block> next(const Reference& outputs) {
    const nb::object item = nb::steal(PyIter_Next(outputs.get().ptr()));
    if (item.is_valid()) {
      emits_last_ = nb::cast<bool>(is_at_last_.get()());
      return nb::cast<Block>(item);
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::nullopt;
  }

  nb::handle host_;
  std::string name_;
  Reference run_;
  Reference is_at_last_;
  bool emits_last_ = false;
};

class PythonHost final : public UdfHost {
 public:
  explicit PythonHost(nb::handle host) : host_(host) {}

  void enter(const std::string& environment, int threads,
             const std::vector<std::string>& gpus) override {
    in_python(host_, "a worker's set-up",
              [&] { host_.attr("enter")(to_bytes(environment), threads, gpus); });
  }

  std::unique_ptr<Operator> open(const std::vector<Step>& steps, int64_t block_bytes,
                                 std::function<void(size_t)> enter_step) override {
    std::string name;
    for (const Step& step : steps) name += (name.empty() ? "" : "->") + step.name;
    return in_python(host_, name, [&] {
      nb::list payloads;
      for (const Step& step : steps) payloads.append(to_bytes(std::get<Udf>(step.op).payload));
      return std::make_unique<PythonChain>(
          host_, name,
          host_.attr("open")(payloads, block_bytes,
                             nb::cpp_function([enter_step](size_t step) { enter_step(step); })));
    });
  }

  void run_lane(const std::function<void()>& serve) override {
    const GilHeld held;  // keeps the thread's Python state, and so its thread-locals, between tasks
    in_python(host_, "a worker's set-up", [&] { host_.attr("enter_lane")(); });
    const GilReleased released;
    serve();
  }

 private:
  nb::handle host_;
};

}  // namespace

void bind_worker(nb::module_& module) {
  module.def("serve_tasks", [](int channel, nb::handle host) {
    PythonHost python(host);
    const GilReleased released;
    serve_tasks(Fd(channel), &python);
  });
}

}  // namespace headrace::bindings

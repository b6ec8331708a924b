#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "headrace/batch.h"

namespace headrace::data {

/// Takes a generator's batches. It waits while the budget has no room. Once the pass has ended it
/// throws, and the generator must let that pass.
using Yield = std::function<void(Batch)>;

/// What `map_batches` takes. A callable of any of these forms converts to it:
///
///     Batch f(Batch batch);                     // or const Batch&; it may return a record batch
///     void f(Batch& batch);                     // edits in place
///     void f(Batch batch, const Yield& yield);  // a generator: any number of batches
///
/// One that can be called as const is shared by all the workers, which call it at the same time.
/// Any other, such as a mutable lambda, is stateful: each worker has a copy of its own for a pass.
class BatchFunction {
 public:
  using Call = std::function<void(Batch, const Yield&)>;

  template <class F>
    requires(!std::same_as<F, BatchFunction>)
  BatchFunction(F function)  // NOLINT(*-explicit-*)
      : is_generator_(kIsGenerator<F>), is_stateful_(!kIsCallable<const F>) {
    const auto shared = std::make_shared<const F>(std::move(function));
    if constexpr (kIsCallable<const F>) {
      start_ = [shared] { return call_of(shared); };
    } else {
      static_assert(std::copy_constructible<F>,
                    "each worker needs its own copy of a stateful callable: use construct<T>()");
      start_ = [shared] { return call_of(std::make_shared<F>(*shared)); };
    }
  }

  /// Called by each worker, on its own thread.
  [[nodiscard]] Call start() const { return start_(); }
  [[nodiscard]] bool is_generator() const { return is_generator_; }
  [[nodiscard]] bool is_stateful() const { return is_stateful_; }

 private:
  template <class T, class... Arguments>
  friend BatchFunction construct(Arguments... arguments);

  template <class F, class... More>
  static constexpr bool kTakes = std::disjunction_v<std::is_invocable<F&, Batch&, More...>,
                                                    std::is_invocable<F&, Batch, More...>>;
  template <class F>
  static constexpr bool kIsGenerator = kTakes<F, const Yield&>;
  template <class F>
  static constexpr bool kIsCallable = kTakes<F> || kIsGenerator<F>;

  BatchFunction(std::function<Call()> start, bool is_generator)
      : start_(std::move(start)), is_generator_(is_generator), is_stateful_(true) {}

  template <class F, class... More>
  static decltype(auto) call(F& function, Batch& batch, const More&... more) {
    if constexpr (std::invocable<F&, Batch, const More&...>) {
      return std::invoke(function, std::move(batch), more...);
    } else {
      return std::invoke(function, batch, more...);
    }
  }

  template <class F>
  static Call call_of(std::shared_ptr<F> function) {
    static_assert(kIsCallable<F>, "map_batches needs a callable that takes a Batch");
    return [function = std::move(function)](Batch batch, const Yield& yield) {
      if constexpr (kIsGenerator<F>) {
        call(*function, batch, yield);
      } else {
        if constexpr (std::is_void_v<decltype(call(*function, batch))>) {
          static_assert(!std::invocable<F&, Batch>,
                        "a function that returns nothing must take Batch&, and edit that");
          call(*function, batch);
        } else {
          batch = call(*function, batch);
        }
        yield(std::move(batch));
      }
    };
  }

  std::function<Call()> start_;
  bool is_generator_;
  bool is_stateful_;
};

/// A stateful callable that each worker constructs for itself, as `T(arguments...)`, and destroys
/// at the end of the pass. `T` need not be copyable.
template <class T, class... Arguments>
BatchFunction construct(Arguments... arguments) {
  const auto start = [... arguments = std::move(arguments)] {
    return BatchFunction::call_of(std::make_shared<T>(arguments...));
  };
  return {start, BatchFunction::kIsGenerator<T>};
}

}  // namespace headrace::data

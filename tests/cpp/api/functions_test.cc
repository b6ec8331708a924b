#include <arrow/c/dlpack_abi.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "api/fixture.h"

namespace headrace::data {
namespace {

namespace cp = arrow::compute;
using std::chrono::milliseconds;

void add_one(Batch& batch) {
  for (int64_t& id : batch.mutable_values<int64_t>("id")) ++id;
}

struct Refusal {
  int code = 0;
};

TEST_F(ApiTest, EveryFormOfFunctionGivesTheRowsInOrder) {
  const auto halves = [](const Batch& batch, const Yield& yield) {
    const int64_t half = batch.num_rows() / 2;
    yield(batch.slice(0, half));
    yield(batch.slice(half, batch.num_rows() - half));
  };
  const Dataset rows = range(100000)
                           .map_batches(add_one)
                           .map_batches(halves)
                           .map_batches([](auto batch) {
                             add_one(batch);
                             return batch.record_batch();
                           })
                           .map_batches([calls = 0](Batch& batch) mutable {
                             ++calls;
                             add_one(batch);
                           });
  EXPECT_EQ(ids_in(rows), ids_between(3, 100003));
  EXPECT_EQ(rows.count(), 100000);
  EXPECT_EQ(rows.schema()->field_names(), std::vector<std::string>{"id"});
}

TEST_F(ApiTest, BatchSizesAreExactAndEditsDoNotReachACache) {
  const Dataset kept = range(1000).materialize();
  std::atomic<int> short_batches = 0;
  const Dataset edited = kept.map_batches(
      [&](Batch& batch) {
        short_batches += batch.num_rows() == 7 ? 0 : 1;
        add_one(batch);
      },
      {.batch_size = 7});
  EXPECT_EQ(ids_in(edited), ids_between(1, 1001));
  EXPECT_EQ(short_batches, 1);
  EXPECT_EQ(ids_in(kept.map_batches(add_one)), ids_between(1, 1001));
  for (Batch& batch : kept.iter_batches()) add_one(batch);
  EXPECT_EQ(ids_in(kept), ids_between(0, 1000));
}

TEST_F(ApiTest, ABatchThatAGeneratorKeepsIsNotEditedDownstream) {
  const auto thrice = [](const Batch& batch, const Yield& yield) {
    for (int time = 0; time < 3; ++time) yield(batch);
  };
  const Dataset rows =
      range(4, {.override_num_blocks = 4}).map_batches(thrice).map_batches(add_one);
  EXPECT_EQ(ids_in(rows), Ids({1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4}));
}

TEST_F(ApiTest, ABlockThatOnlyTheEngineHasIsNotCopied) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "no block is parked under ThreadSanitizer";
#endif
  const int64_t* made_at = nullptr;
  const auto note = [&](Batch& batch) { made_at = batch.add_column<int64_t>("id").data(); };
  const Batch first =
      *range(5000, {1}).map_batches(note).iter_batches({.batch_size = 5000}).begin();
  EXPECT_EQ(first.values<int64_t>("id").data(), made_at);
}

TEST_F(ApiTest, MemoryThatAFunctionKeepsMayBeUsedAgain) {
  const auto reuse = [](const Batch& ids, const Yield& yield) {
    Batch kept(1);
    Batch exported(1);
    const std::span<int64_t> one = kept.add_column<int64_t>("id");
    const std::span<int64_t> other = exported.add_column<int64_t>("id");
    DLManagedTensor* tensor = exported.to_dlpack("id");
    one[0] = other[0] = ids.values<int64_t>("id")[0];
    yield(kept);
    yield(std::move(exported));
    one[0] = other[0] = -1;
    tensor->deleter(tensor);
  };
  EXPECT_EQ(ids_in(range(3, {3}).map_batches(reuse)), Ids({0, 0, 1, 1, 2, 2}));
}

class Model {
 public:
  Model(std::atomic<int>* built, std::atomic<int>* alive) : alive_(alive) {
    ++*built;
    ++*alive;
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() { --*alive_; }

  void operator()(Batch& batch) const {
    EXPECT_EQ(std::this_thread::get_id(), thread_);
    add_one(batch);
  }

 private:
  std::atomic<int>* alive_;
  std::thread::id thread_ = std::this_thread::get_id();
};

TEST_F(ApiTest, EachWorkerConstructsItsOwnAndThePassEndsThem) {
  std::atomic<int> built = 0;
  std::atomic<int> alive = 0;
  const Dataset rows =
      range(5000).map_batches(construct<Model>(&built, &alive), {.concurrency = 2});
  EXPECT_EQ(ids_in(rows), ids_between(1, 5001));
  EXPECT_EQ(built, 2);
  EXPECT_EQ(alive, 0);
}

TEST_F(ApiTest, NoCallOutlastsALoopThatIsLeft) {
  for (const bool is_shuffled : {false, true}) {
    std::atomic<int> calling = 0;
    const Dataset endless = range(64).map_batches([&](const Batch& batch, const Yield& yield) {
      ++calling;
      const std::shared_ptr<void> leave(nullptr, [&](void*) { --calling; });
      while (true) {
        std::this_thread::sleep_for(milliseconds(2));
        yield(batch);
      }
    });
    const Dataset rows = is_shuffled ? endless.shuffle({.window_bytes = 256}) : endless;
    EXPECT_EQ(ids_in(rows.iter_batches({.batch_size = 2}), 2).size(), 4);
    EXPECT_EQ(calling, 0);
    ids_in(rows.streaming_split(2)[0].iter_batches({.batch_size = 2}), 1);
    EXPECT_EQ(calling, 0);
  }
}

TEST_F(ApiTest, AnExceptionArrivesAsItWasThrownAfterTheRowsBeforeIt) {
  const auto fussy = [](Batch batch) {
    if (batch.values<int64_t>("id").front() == 500) throw Refusal{42};  // NOLINT(*-baseclass)
    return batch;
  };
  const auto swallows = [](Batch batch, const Yield& yield) {
    try {
      yield(std::move(batch));
    } catch (...) {  // NOLINT(*-empty-catch)
    }
  };
  const Dataset rows = range(1000, {.override_num_blocks = 10})
                           .map_batches(swallows)
                           .map_batches(fussy, {.name = "fussy"});
  int64_t received = 0;
  try {
    for (const Batch& batch : rows.iter_batches({.batch_size = 100})) received += batch.num_rows();
    FAIL();
  } catch (const Refusal& refusal) {
    EXPECT_EQ(refusal.code, 42);
  }
  EXPECT_EQ(received, 500);
  EXPECT_EQ(rows.stats().failure, "MapBatches(fussy) threw");
  EXPECT_THROW(ids_in(rows.sort("id")), Refusal);
  EXPECT_THROW(rows.write_parquet(folder / "out"), Refusal);
  EXPECT_FALSE(std::filesystem::exists(folder / "out"));
}

TEST_F(ApiTest, AConstructorsExceptionArrivesToo) {
  struct Broken {
    Broken() { throw std::out_of_range("no weights"); }
    Batch operator()(Batch batch) const { return batch; }
  };
  expect_error<std::out_of_range>([] { return range(9).map_batches(construct<Broken>()).count(); },
                                  "no weights");
}

TEST_F(ApiTest, FiltersByPredicateAndByExpressionAgree) {
  const Dataset rows = range(1000).with_column(
      "is_late", cp::greater_equal(cp::field_ref("id"), cp::literal(int64_t{990})));
  EXPECT_EQ(ids_in(rows.filter(cp::field_ref("is_late"))), ids_between(990, 1000));
  EXPECT_EQ(ids_in(rows.filter([](const Row& row) {
              return row.get<bool>("is_late") || row.get<int64_t>("id") < 0;
            })),
            ids_between(990, 1000));
  const Dataset none = rows.filter([](const Row&) { return false; });
  EXPECT_EQ(none.take_batch().schema()->num_fields(), 2);
  expect_error<SchemaError>(
      [&] { return rows.filter([](const Row& row) { return row.get<float>("id") > 0; }).count(); },
      "\"id\" is int64");
  expect_error<UnknownColumnError>([&] { return ids_in(rows.select_columns({"di"})); }, "di");
}

TEST_F(ApiTest, AFunctionMayReadAnotherDataset) {
  const Dataset rows = range(40).map_batches([](Batch& batch) {
    const int64_t more = range(5).map_batches(add_one).count();
    for (int64_t& id : batch.mutable_values<int64_t>("id")) id += more;
  });
  EXPECT_EQ(ids_in(rows), ids_between(5, 45));
}

TEST_F(ApiTest, TheVerdictFindsASlowFunctionAndASlowConsumer) {
  const auto slow = [](Batch& /*batch*/) { std::this_thread::sleep_for(milliseconds(30)); };
  const Dataset rows = range(3200).map_batches(add_one).map_batches(slow, {.name = "slow"});
  ids_in(rows);
  EXPECT_EQ(rows.stats().verdict().subject, "MapBatches(slow)") << rows.stats().to_string();
  const Dataset plain = range(3200);
  for (Batch& batch : plain.iter_batches()) slow(batch);
  EXPECT_EQ(plain.stats().verdict().bottleneck, Bottleneck::kConsumer) << plain.stats().to_string();
  EXPECT_EQ(plain.stats().consumers.at(0).batches, 13);
}

}  // namespace
}  // namespace headrace::data

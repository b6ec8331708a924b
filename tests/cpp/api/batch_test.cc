#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/dlpack_abi.h>

#include "api/fixture.h"

namespace headrace::data {
namespace {

static_assert(std::ranges::input_range<Batches>);

Batch batch_of(const Ids& ids) {
  Batch batch(std::ssize(ids));
  batch.set_column("id", ids);
  return batch;
}

Ids values_of(const Batch& batch, const std::string& name = "id") {
  const auto values = batch.values<int64_t>(name);
  return {values.begin(), values.end()};
}

TEST(BatchTest, IsEditedInPlaceUntilSomethingSharesIt) {
  Batch batch = batch_of({1, 2, 3});
  const int64_t* memory = batch.values<int64_t>("id").data();
  EXPECT_EQ(batch.mutable_values<int64_t>("id").data(), memory);

  Batch copy = batch;
  Batch part = batch.slice(1, 2);
  copy.mutable_values<int64_t>("id")[1] = 20;
  batch.mutable_values<int64_t>("id")[1] = 200;
  EXPECT_EQ(values_of(part), Ids({2, 3}));
  part.mutable_values<int64_t>("id")[1] = 30;
  EXPECT_EQ(values_of(copy), Ids({1, 20, 3}));
  EXPECT_EQ(values_of(batch), Ids({1, 200, 3}));
  EXPECT_EQ(values_of(part), Ids({2, 30}));
}

TEST(BatchTest, NeverWritesToTheUsersArraysOrToATwinColumn) {
  Batch batch = batch_of({1, 2});
  Batch borrowed(batch.record_batch());
  borrowed.mutable_values<int64_t>("id")[0] = 7;
  batch.set_column("twin", batch.column("id"));
  batch.mutable_values<int64_t>("id")[1] = 9;
  EXPECT_EQ(values_of(batch), Ids({1, 9}));
  EXPECT_EQ(values_of(batch, "twin"), Ids({1, 2}));
}

TEST(BatchTest, AViewOutlivesTheReplacementOfItsColumn) {
  Batch batch = batch_of({4, 5});
  const auto before = batch.values<int64_t>("id");
  std::ranges::fill(batch.add_column<float>("id", {2, 3}), 0.5F);
  EXPECT_EQ(Ids(before.begin(), before.end()), Ids({4, 5}));
  EXPECT_EQ(batch.shape("id"), Ids({2, 2, 3}));
  EXPECT_EQ(batch.values<float>("id").size(), 12);
}

TEST_F(ApiTest, WhatWasTakenBeforeAnEditKeepsItsValuesInAnyPlan) {
  const auto reverse = [](Batch& batch) {
    const auto array = batch.column("id");
    const auto before = batch.values<int64_t>("id");
    std::ranges::reverse_copy(before, batch.mutable_values<int64_t>("id").begin());
    batch.set_column("before", array);
  };
  const auto reverse_again = [](Batch& batch) {
    const auto before = batch.values<int64_t>("id");
    std::ranges::reverse_copy(before, batch.mutable_values<int64_t>("id").begin());
  };
  for (const Dataset& rows : {range(4, {1}), range(4, {2}), range(4).materialize()}) {
    const Dataset reversed = rows.map_batches(reverse, {.batch_size = 4});
    const Batch batch = reversed.take_batch();
    EXPECT_EQ(values_of(batch), Ids({3, 2, 1, 0}));
    EXPECT_EQ(values_of(batch, "before"), Ids({0, 1, 2, 3}));
    EXPECT_EQ(ids_in(reversed.map_batches(reverse_again)), Ids({0, 1, 2, 3}));
  }
}

TEST(BatchTest, OneThatIsUsedAgainKeepsOnlyTheColumnBefore) {
  Batch batch = batch_of({1, 2});
  const std::weak_ptr<arrow::ArrayData> first = batch.column("id")->data();
  for (int time = 0; time < 2; ++time) batch.set_column("id", Ids{3, 4});
  EXPECT_TRUE(first.expired());
}

TEST_F(ApiTest, TensorsOfSeveralShapesAreReadRowByRow) {
  const auto grow = [](Batch& batch) {
    const int64_t id = batch.values<int64_t>("id")[0];
    std::ranges::fill(batch.add_column<float>("t", {id + 1, 2}), static_cast<float>(id));
  };
  const Batch batch = range(3, {3}).map_batches(grow).take_batch();
  EXPECT_EQ(batch.shape("t", 2), Ids({3, 2}));
  EXPECT_TRUE(std::ranges::equal(batch.values<float>("t", 1), std::vector<float>(4, 1)));
  EXPECT_EQ(batch.values<int64_t>("id", 2)[0], 2);
  expect_error<SchemaError>([&] { return batch.shape("t"); }, "differ in shape");
  expect_error<SchemaError>([&] { return batch.values<float>("t"); }, "differ in shape");
}

TEST(BatchTest, WrongNamesTypesAndSizesAreTypedErrors) {
  Batch batch = batch_of({1, 2});
  arrow::Int32Builder gaps;
  ASSERT_TRUE(gaps.Append(1).ok() && gaps.AppendNull().ok());
  batch.set_column("gaps", gaps.Finish().ValueOrDie());
  expect_error<UnknownColumnError>([&] { return batch.values<int64_t>("di"); }, "di");
  expect_error<SchemaError>([&] { return batch.values<double>("id"); }, "\"id\" is int64");
  expect_error<SchemaError>([&] { return batch.strings("id"); }, "strings or bytes");
  expect_error<SchemaError>([&] { return batch.values<int32_t>("gaps"); }, "has nulls");
  expect_error<InvalidError>([&] { batch.set_column("x", Ids{1}); }, "needs 2 values");
  expect_error<InvalidError>([&] { return batch.slice(1, 2); }, "from row 1");
  expect_error<InvalidError>([&] { return batch.take(Ids{2}); }, "no row 2");
  expect_error<InvalidError>([&] { return batch.add_column<float>("x", {1 << 20, 1 << 20}); },
                             "2^31");
}

TEST(BatchTest, ViewsStringsAndTimes) {
  Batch batch(2);
  arrow::LargeStringBuilder words;
  arrow::TimestampBuilder times(arrow::timestamp(arrow::TimeUnit::SECOND),
                                arrow::default_memory_pool());
  ASSERT_TRUE(words.AppendValues({"", "two"}).ok() && times.AppendValues({10, 20}).ok());
  batch.set_column("word", words.Finish().ValueOrDie());
  batch.set_column("time", times.Finish().ValueOrDie());
  const Batch swapped = batch.take(Ids{1, 0});
  EXPECT_EQ(swapped.strings("word"), (std::vector<std::string_view>{"two", ""}));
  EXPECT_EQ(values_of(swapped, "time"), Ids({20, 10}));
}

TEST_F(ApiTest, ADlpackTensorOutlivesItsBatchAndTheEngine) {
  DLManagedTensor* managed = nullptr;
  {
    auto batches = range_tensor(10, {2, 3}).iter_batches({.batch_size = 4});
    managed = (++batches.begin())->to_dlpack("data");
  }
  shutdown();
  const DLTensor& tensor = managed->dl_tensor;
  EXPECT_EQ(Ids(tensor.shape, tensor.shape + tensor.ndim), Ids({4, 2, 3}));
  EXPECT_EQ(std::pair(tensor.dtype.code, tensor.dtype.bits),
            (std::pair<uint8_t, uint8_t>(kDLInt, 64)));
  EXPECT_EQ(static_cast<const int64_t*>(tensor.data)[0], 4);
  EXPECT_EQ(static_cast<const int64_t*>(tensor.data)[23], 7);
  managed->deleter(managed);
}

}  // namespace
}  // namespace headrace::data

#include <arrow/table.h>

#include <fstream>
#include <iterator>

#include "api/fixture.h"

namespace headrace::data {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

int64_t files_in(const fs::path& folder) {
  return std::ranges::count_if(
      fs::recursive_directory_iterator(folder),
      [](const fs::directory_entry& entry) { return entry.is_regular_file(); });
}

Dataset with_parity(int64_t rows) {
  return range(rows).map_batches([](Batch& batch) {
    std::ranges::transform(batch.values<int64_t>("id"), batch.add_column<int32_t>("odd").begin(),
                           [](int64_t id) { return static_cast<int32_t>(id % 2); });
  });
}

TEST_F(ApiTest, WhatIsWrittenIsReadBack) {
  const Dataset rows = range(5000);
  rows.write_parquet(folder / "p", {.max_rows_per_file = 2000, .compression = "zstd"});
  rows.write_csv(folder / "c", {.compression = "gzip"});
  rows.write_json(folder / "j");
  rows.repartition(4).write_numpy(folder / "n", "id");
  EXPECT_EQ(files_in(folder / "p"), 3);
  EXPECT_EQ(files_in(folder / "n"), 4);
  EXPECT_EQ(ids_in(read_parquet(folder / "p")), ids_between(0, 5000));
  EXPECT_EQ(ids_in(read_csv(folder / "c")), ids_between(0, 5000));
  EXPECT_EQ(ids_in(read_json(folder / "j")), ids_between(0, 5000));
  EXPECT_EQ(read_text(folder / "c").count(), 5001);
  const Batch arrays = read_binary_files(folder / "n", {.include_paths = true}).take_batch();
  EXPECT_TRUE(arrays.strings("bytes").at(3).starts_with("\x93NUMPY"));
  EXPECT_TRUE(arrays.strings("path").at(3).ends_with("3.npy"));
}

TEST_F(ApiTest, PartitionsBecomeFoldersAndThenColumns) {
  with_parity(10).write_parquet(folder, {.partition_cols = {"odd"}});
  const Dataset odd = read_parquet(folder).filter(
      [](const Row& row) { return row.get<std::string_view>("odd") == "1"; });
  EXPECT_EQ(ids_in(odd), Ids({1, 3, 5, 7, 9}));
  EXPECT_EQ(read_parquet(folder, {.files = {.hive_partitioning = false}}).schema()->field_names(),
            Names{"id"});
  fs::rename(folder / "odd=1", folder / "odd=a%2Fb+c");
  const Batch first = read_parquet(folder / "odd=a%2Fb+c", {.columns = {"odd"}}).take_batch(1);
  EXPECT_EQ(first.strings("odd").at(0), "a/b+c");
}

TEST_F(ApiTest, SaveModesKeepOrReplaceWhatIsThere) {
  range(3).write_parquet(folder);
  range(2).write_parquet(folder);
  expect_error<InvalidError>([&] { range(1).write_parquet(folder, {SaveMode::kError}); }, "exists");
  range(1).write_parquet(folder, {SaveMode::kIgnore});
  EXPECT_EQ(warnings.size(), 1);
  EXPECT_EQ(ids_in(read_parquet(folder)), Ids({0, 1, 2, 0, 1}));
  range(1).write_parquet(folder, {SaveMode::kOverwrite});
  EXPECT_EQ(ids_in(read_parquet(folder)), Ids({0}));
}

TEST_F(ApiTest, CsvTakesItsOptions) {
  std::ofstream(folder / "rows.csv") << "1;caf\xe9\n2;th\xe9\n";
  const CsvOptions options{.delimiter = ';',
                           .column_names = {"id", "drink"},
                           .column_types = arrow::schema({arrow::field("id", arrow::float32())}),
                           .encoding = "ISO-8859-1"};
  const Batch rows = read_csv(folder / "rows.csv", options).take_batch();
  EXPECT_EQ(rows.values<float>("id").back(), 2);
  EXPECT_EQ(rows.strings("drink").front(), "caf\xc3\xa9");
}

TEST_F(ApiTest, BadFilesAndArgumentsAreTypedErrors) {
  std::ofstream(folder / "bad.parquet") << "not Parquet";
  expect_error<NotFoundError>([&] { return read_parquet(folder / "absent"); }, "absent");
  expect_error<InvalidError>([&] { return read_parquet(folder).count(); }, "bad.parquet");
  expect_error<InvalidError>([&] { return ids_in(read_parquet(folder)); }, "bad.parquet");
  expect_error<InvalidError>([] { return read_csv("gs://bucket/key"); }, "gs://");
  expect_error<InvalidError>([] { return read_csv("s3://key:secret@bucket"); }, "AWS_");
  expect_error<InvalidError>([] { return range(-1); }, "n must be");
  expect_error<InvalidError>([] { return range(1).iter_batches({.batch_size = 0}); }, "batch_size");
  expect_error<InvalidError>([] { return range(1).streaming_split(0); }, "n must be");
  expect_error<InvalidError>([] { return range(1).streaming_split(2, {.global_batch_size = 4}); },
                             "equal");
  expect_error<InvalidError>([&] { range(1).write_parquet(folder, {.compression = "zip"}); },
                             "zip");
  expect_error<InvalidError>([] { init(); }, "already");
  const Dataset floats = range(9).map_batches(
      [](Batch& batch) { batch.set_column("id", std::vector<float>(batch.num_rows()), {1}); });
  expect_error<SchemaError>([&] { return range(9).union_with(floats).materialize(); }, "id");
}

TEST_F(ApiTest, RearrangementsGiveEachRowOnce) {
  const Dataset rows = range(20000);
  const Dataset mixed = rows.random_shuffle({.seed = 3});
  EXPECT_NE(ids_in(mixed), ids_in(rows));
  EXPECT_EQ(ids_in(mixed), ids_in(mixed));
  EXPECT_EQ(ids_in(mixed.sort("id")), ids_in(rows));
  const Dataset streamed = rows.shuffle({.seed = 3});
  const Ids first_epoch = ids_in(streamed);
  EXPECT_NE(ids_in(streamed), first_epoch);
  EXPECT_EQ(ids_in(rows.shuffle({.seed = 3})), first_epoch);
  EXPECT_EQ(sorted(first_epoch), ids_in(rows));
  const Ids by_blocks = ids_in(rows.materialize().randomize_block_order({.seed = 1}));
  EXPECT_NE(by_blocks, ids_in(rows));
  EXPECT_EQ(sorted(by_blocks), ids_in(rows));
  EXPECT_NEAR(rows.random_sample(0.25, {.seed = 1}).count(), 5000, 400);
  EXPECT_EQ(ids_in(range(2).union_with(range(1)).union_with(range(2)).limit(4)), Ids({0, 1, 0, 0}));
  EXPECT_EQ(range(3).zip(range(3).rename_columns({{"id", "x"}})).schema()->field_names(),
            Names({"id", "x"}));
  EXPECT_EQ(
      ids_in(
          with_parity(4).sort({"odd", "id"}, {.descending = {false, true}}).drop_columns({"odd"})),
      Ids({2, 0, 3, 1}));
}

TEST_F(ApiTest, AZipKeepsTheOrderOfWhatAUnionWasMadeOf) {
  const Dataset loose = range(40).with_context({.preserve_order = false});
  const Dataset both = loose.union_with(loose);
  // It has positions only if all that it is made of keeps its order.
  const Dataset zipped = range(80).zip(both.rename_columns({{"id", "other"}}));
  EXPECT_FALSE(zipped.iterator().state_dict().empty());
  expect_error<InvalidError>([&] { return both.iterator().state_dict(); }, "preserve_order");
}

TEST_F(ApiTest, AUnionKeepsItsOwnContextInAnotherUnion) {
  const Dataset loose = range(4).union_with(range(4)).with_context({.preserve_order = false});
  expect_error<InvalidError>([&] { return loose.union_with(range(4)).iterator().state_dict(); },
                             "preserve_order");
}

TEST_F(ApiTest, ATableIsCutByTheContextThatComesWithIt) {
  const Batch all = range(1000).iter_batches({.batch_size = 1000}).next().value_or(Batch(0));
  const auto table = arrow::Table::FromRecordBatches({all.record_batch()}).ValueOrDie();
  int64_t longest = 0;
  const Dataset rows = from_arrow(table, {.target_max_block_size = 800});
  for (const Batch& batch : rows.iter_batches({.batch_size = std::nullopt})) {
    longest = std::max(longest, batch.num_rows());
  }
  EXPECT_LE(longest, 200);
  EXPECT_EQ(ids_in(rows.iter_batches({.batch_size = 300, .drop_last = true})), ids_between(0, 900));
}

TEST_F(ApiTest, AMissingPathIsIgnoredOnRequest) {
  range(10).write_parquet(folder / "there");
  const std::vector<std::string> paths{folder / "there", folder / "missing"};
  expect_error<NotFoundError>([&] { return read_parquet(paths); }, "missing");
  EXPECT_EQ(read_parquet(paths, {.files = {.ignore_missing_paths = true}}).count(), 10);
}

TEST_F(ApiTest, ASeedChangesWithTheEpochOnlyOnRequest) {
  for (const bool reseeds : {false, true}) {
    const Dataset rows = range(100).random_shuffle({.seed = 1, .reseed_after_execution = reseeds});
    const Ids first = ids_in(rows);
    EXPECT_EQ(ids_in(rows) != first, reseeds);
  }
}

TEST_F(ApiTest, TheUsersOwnRowsAreCopied) {
  Batch batch(3);
  batch.set_column("id", Ids{7, 8, 9});
  const Dataset blocks = from_blocks({batch, batch.slice(0, 1)});
  const Dataset table =
      from_arrow(arrow::Table::FromRecordBatches({batch.record_batch()}).ValueOrDie());
  batch.mutable_values<int64_t>("id")[0] = 0;
  EXPECT_EQ(ids_in(blocks.iter_batches({.batch_size = std::nullopt}), 1), Ids({7, 8, 9}));
  EXPECT_EQ(ids_in(table), Ids({7, 8, 9}));
  EXPECT_EQ(range(0).materialize().schema()->field_names(), Names{"id"});
}

TEST_F(ApiTest, AfterAShutdownOnlyPlansGoOn) {
  const Dataset plan = range(1 << 24);
  const Dataset kept = range(3).materialize();
  Batches under_way = plan.iter_batches();
  const Batch first = *under_way.begin();
  shutdown();
  EXPECT_FALSE(is_initialized());
  EXPECT_THROW(ids_in(std::move(under_way)), EngineError);
  EXPECT_THROW(ids_in(kept), EngineError);
  EXPECT_EQ(first.values<int64_t>("id").back(), 255);
  init({.trace = folder / "trace.json"});
  EXPECT_EQ(ids_in(plan.limit(3)), Ids({0, 1, 2}));
  shutdown();
  std::ifstream file(folder / "trace.json");
  const std::string trace(std::istreambuf_iterator<char>(file), {});
  EXPECT_NE(trace.find(R"("cat":"task","name":"ReadRange)"), std::string::npos);
  EXPECT_TRUE(trace.starts_with("[\n") && trace.ends_with("}]\n"));
}

}  // namespace
}  // namespace headrace::data

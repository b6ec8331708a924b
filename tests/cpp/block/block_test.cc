#include <arrow/array/array_nested.h>
#include <arrow/extension_type.h>
#include <arrow/util/key_value_metadata.h>
#include <gtest/gtest.h>

#include "block/dense.h"
#include "block/ipc.h"
#include "block/rebatcher.h"
#include "block/schema.h"
#include "block/shuffle_buffer.h"
#include "block/spill_file.h"
#include "block/tensor.h"
#include "headrace/error.h"
#include "tables.h"

namespace headrace {
namespace {

using arrow::int64;

Table tensors(const std::vector<int64_t>& shape, const std::string& values) {
  const DataType type = fixed_tensor_type(int64(), shape);
  const Array flat = table_of(int64(), values)->column(0)->chunk(0);
  const int64_t rows = flat->length() * 8 / dense_width(*type).value_or(1);
  return arrow::Table::Make(arrow::schema({arrow::field("x", type)}),
                            {dense_array(type, flat->data()->buffers[1], rows)});
}

std::vector<Table> rebatch(const std::vector<Table>& blocks, int64_t rows,
                           Strings strings = Strings::kJoin) {
  Rebatcher rebatcher(rows, strings, "the test");
  std::vector<Table> batches;
  for (const Table& block : blocks) {
    rebatcher.push(block);
    while (Table batch = rebatcher.next()) batches.push_back(batch);
  }
  if (Table batch = rebatcher.flush()) batches.push_back(batch);
  for (const Table& batch : batches) check(batch->ValidateFull());
  return batches;
}

const uint8_t* first_byte(const Table& table) {
  return dense_bytes(*table->column(0)->chunk(0)->data()).value_or(DenseBytes()).bytes.data();
}

std::vector<Table> tables_of_every_kind() {
  return {
      table_of(int64(), "[1, 2, 3, 4, 5]"),
      table_of(int64(), "[1, 2, 3, null, 5]"),
      table_of(arrow::boolean(), "[true, false, null, true, true]"),
      table_of(arrow::utf8(), R"(["a", "", null, "dd", "e"])"),
      table_of(arrow::list(int64()), "[[1], [], null, [2, 3], [4]]"),
      table_of(arrow::fixed_size_list(int64(), 1), "[[1], [2], [null], [4], [5]]"),
      table_of(arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["a", "b", "a", null, "b"])"),
      tensors({2, 1}, "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"),
      arrow::Table::Make(arrow::schema(arrow::FieldVector{}), arrow::ArrayVector{}, 5)};
}

TEST(Ipc, SlicesOfEveryKindOfColumnSurviveMemoryAndDisk) {
  SpillFile file(testing::TempDir());
  for (const Table& whole : tables_of_every_kind()) {
    const Table table = whole->Slice(1, 3);
    const EncodedBlock block(*table);
    std::vector<uint8_t> bytes(block.size());
    block.copy_to(bytes);
    const Table decoded = decode_block(bytes, nullptr);
    EXPECT_TRUE(decoded->Equals(*table) && decoded->num_rows() == 3) << table->ToString();
    const auto region = file.allocate(block.size());
    block.write_to(region->file(), region->range().offset);
    EXPECT_TRUE(read_block(region->file(), region->range().offset, block.size())->Equals(*table));
  }
}

TEST(Ipc, ASchemaIsSharedByItsBlocksAndByNoOthers) {
  const auto round_trip = [](const Table& table) {
    const EncodedBlock block(*table);
    const auto bytes = std::make_shared<std::vector<uint8_t>>(block.size());
    block.copy_to(*bytes);
    const Table decoded = decode_block(*bytes, bytes);
    EXPECT_TRUE(decoded->Equals(*table, /*check_metadata=*/true)) << decoded->ToString();
    return decoded->schema();
  };
  const Schema first = round_trip(table_of(arrow::float64(), "[1, 2]"));
  EXPECT_EQ(round_trip(table_of(arrow::float64(), "[3]")), first);
  EXPECT_NE(round_trip(mark_guesses(table_of(arrow::float64(), "[NaN, null]"))->Slice(1)), first);
  for (const Table& table : tables_of_every_kind()) {
    for (const int64_t rows : {2, 0, 3}) round_trip(table->Slice(1, rows));
  }
}

TEST(ShuffleBuffer, MovesEveryKindOfColumnAsItMovesRowNumbers) {
  const auto shuffle = [](const Table& block, int64_t buffer_rows) {
    ShuffleBuffer buffer({.rows = buffer_rows, .seed = 7}, 2, "the test");
    std::vector<Table> rows;
    for (int pushed = 0;;) {
      if (!buffer.wants_block()) {
        const Table drawn = buffer.draw();
        if (!drawn) break;
        check(drawn->ValidateFull());
        for (int64_t row = 0; row < drawn->num_rows(); ++row) rows.push_back(drawn->Slice(row, 1));
      } else if (pushed++ < 20) {
        buffer.push(block->Slice(1, 4));
      } else {
        buffer.end();
      }
    }
    EXPECT_EQ(buffer.bytes_held(), 0);
    return rows;
  };
  for (const int64_t buffer_rows : {1, 9, 1000}) {
    const std::vector<Table> order = shuffle(table_of(int64(), "[0, 1, 2, 3, 4]"), buffer_rows);
    for (const Table& table : tables_of_every_kind()) {
      const std::vector<Table> rows = shuffle(table, buffer_rows);
      ASSERT_EQ(rows.size(), 80);
      for (size_t i = 0; i < rows.size(); ++i) {
        const int64_t source = *order[i]->column(0)->chunk(0)->data()->GetValues<int64_t>(1);
        EXPECT_TRUE(rows[i]->Equals(*table->Slice(source, 1))) << table->ToString();
      }
    }
  }
}

TEST(ShuffleBuffer, HoldsUnderTwiceItsRowsHoweverLongTheStream) {
  const Table block = tensors({1}, "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]");
  ShuffleBuffer buffer({.rows = 3000}, 10, "the test");
  int64_t most = 0;
  while (buffer.rows_pushed() < 100000) {
    buffer.wants_block() ? buffer.push(block) : void(buffer.draw());
    most = std::max(most, buffer.bytes_held());
  }
  // A row has 8 bytes of its own and 8 for its place, and each place in the buffer takes 16.
  EXPECT_GT(most, 3000 * (16 + 16));
  EXPECT_LT(most, 3000 * ((2 * 16) + 16));
}

TEST(Ipc, TheOwnerLivesAsLongAsAnyColumn) {
  const EncodedBlock block(*table_of(int64(), "[1, 2]"));
  auto bytes = std::make_shared<std::vector<uint8_t>>(block.size());
  block.copy_to(*bytes);
  Array column = decode_block(*bytes, bytes)->column(0)->chunk(0);
  EXPECT_GT(bytes.use_count(), 1);
  column.reset();
  EXPECT_EQ(bytes.use_count(), 1);
}

TEST(Rebatcher, GivesExactBatchesInOnePieceForEveryKindOfColumn) {
  for (const Table& table : tables_of_every_kind()) {
    for (const int64_t rows : {1, 2, 3, 4, 1000000}) {
      int64_t first = 0;
      for (const Table& batch :
           rebatch({table->Slice(0, 1), table->Slice(1, 0), table->Slice(1, 2), table->Slice(3, 2)},
                   rows)) {
        ASSERT_EQ(batch->num_rows(), std::min(rows, 5 - first));
        EXPECT_TRUE(batch->Equals(*table->Slice(first, batch->num_rows()))) << batch->ToString();
        for (const auto& column : batch->columns()) EXPECT_EQ(column->num_chunks(), 1);
        first += batch->num_rows();
      }
      EXPECT_EQ(first, 5);
    }
  }
}

TEST(Rebatcher, ABatchInsideABlockIsAViewAndOneAcrossBlocksFreesThemAsItGoes) {
  const Table block = table_of(int64(), "[1, 2, 3, 4, 5]");
  const auto& buffer = block->column(0)->chunk(0)->data()->buffers[1];
  const auto holders = buffer.use_count();
  Rebatcher rebatcher(2, Strings::kJoin, "the test");
  rebatcher.push(block);
  EXPECT_EQ(first_byte(rebatcher.next()), buffer->data());
  EXPECT_EQ(first_byte(rebatcher.next()), buffer->data() + 16);
  EXPECT_EQ(rebatcher.next(), nullptr);
  EXPECT_EQ(buffer.use_count(), holders);
  EXPECT_EQ(rebatcher.rows_taken(), 5);
}

TEST(Rebatcher, GrowsABatchFarLargerThanItsFirstBlock) {
  std::vector<Table> blocks(2000);
  for (int row = 0; Table& block : blocks)
    block = table_of(int64(), "[" + std::to_string(row++) + "]");
  EXPECT_TRUE(rebatch(blocks, 5000).at(0)->Equals(*unwrap(arrow::ConcatenateTables(blocks))));
}

TEST(Rebatcher, LeavesStringsInPiecesOnRequest) {
  const Table block = table_of(arrow::binary(), R"(["a"])");
  EXPECT_EQ(rebatch({block, block}, 2, Strings::kLeaveInPieces).at(0)->column(0)->num_chunks(), 2);
}

TEST(Rebatcher, UnifiesABatchAcrossAWideningSchema) {
  const Table batch = rebatch({table_of(arrow::null(), "[null]"), table_of(int64(), "[16777217]"),
                               table_of(arrow::float32(), "[0.5]"), table_of(int64(), "[7]", "y")},
                              4)
                          .at(0);
  EXPECT_TRUE(batch->column(0)->Equals(
      table_of(arrow::float64(), "[null, 16777217, 0.5, null]")->column(0)));
  EXPECT_TRUE(batch->column(1)->Equals(table_of(int64(), "[null, null, null, 7]")->column(0)));
}

TEST(Rebatcher, TensorsOfDifferentShapesBecomeRagged) {
  const Table batch =
      rebatch({tensors({1, 2}, "[0, 0, 1, 2]")->Slice(1), tensors({3}, "[3, 4, 5]")}, 2).at(0);
  ASSERT_TRUE(is_ragged(*batch->field(0)));
  EXPECT_TRUE(batch->column(0)->Equals(
      table_of(batch->field(0)->type(), "[[[1, 2], [1, 2]], [[3, 4, 5], [3]]]")->column(0)));
}

TEST(Schema, AConflictNamesTheColumnAndBothPlaces) {
  for (const DataType& other : {int64(), arrow::binary(), arrow::boolean()}) {
    try {
      widen(table_of(arrow::utf8(), "[]", "price")->schema(),
            table_of(other, "[]", "price")->schema(), "a", "b");
      ADD_FAILURE() << other->ToString();
    } catch (const Error& error) {
      EXPECT_EQ(error.what(), "column \"price\" is string in a but " + other->ToString() + " in b");
    }
  }
}

TEST(Schema, NestedNullsKeepTheirNumberWhenANeighbourWidens) {
  const DataType& null = arrow::null();
  const std::vector<std::pair<DataType, std::string>> kinds = {
      {arrow::list(null), "[null, null, null]"},
      {arrow::large_list(null), "[null, null, null]"},
      {arrow::list_view(null), "[null, null, null]"},
      {arrow::large_list_view(null), "[null, null, null]"},
      {arrow::fixed_size_list(null, 3), "[null, null, null]"},
      {arrow::struct_({{"n", null}}), "[null]"}};
  for (const auto& [nulls, cell] : kinds) {
    const std::string rows =
        std::string("[[").append(cell).append(", 1], [").append(cell).append(", 2]]");
    const Table narrow = table_of(arrow::struct_({{"a", nulls}, {"b", arrow::int8()}}), rows);
    const Table wide = table_of(arrow::struct_({{"a", nulls}, {"b", int64()}}), rows);
    const Table converted = conform(narrow->Slice(1), wide->schema());
    ASSERT_TRUE(converted->ValidateFull().ok()) << nulls->ToString();
    EXPECT_TRUE(converted->Equals(*wide->Slice(1))) << nulls->ToString();
  }
}

TEST(Schema, AGuessMarkCountsOnlyOnFloats) {
  const auto mark = arrow::key_value_metadata({"headrace.guess"}, {""});
  const Schema marked = arrow::schema({arrow::field("x", arrow::utf8(), true, mark)});
  EXPECT_THROW(widen(marked, table_of(arrow::boolean(), "[]")->schema(), "a", "b"), Error);
}

TEST(Dense, ARowTooWideToCountIsNotDense) {
  const auto many = [](const DataType& type) { return arrow::fixed_size_list(type, 1 << 30); };
  EXPECT_EQ(dense_width(*many(many(arrow::int8()))), int64_t{1} << 60U);
  EXPECT_EQ(dense_width(*many(many(many(arrow::int8())))), std::nullopt);
}

TEST(Schema, WideningNeverRoundsAnInteger) {
  EXPECT_THROW(
      rebatch({table_of(int64(), "[9007199254740993]"), table_of(arrow::float64(), "[0.5]")}, 2),
      Error);
}

}  // namespace
}  // namespace headrace

// Whole engines as one cluster in this process, with threads that carry their mail.

#include "node/node.h"

#include <arrow/array/array_primitive.h>
#include <arrow/table.h>
#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <thread>

#include "cluster/head.h"
#include "engine/stream.h"
#include "plan/planner.h"

namespace headrace::cluster {
namespace {

using Numbers = std::vector<int64_t>;

class NodeTest : public testing::Test {
 protected:
  static constexpr NodeId kNodes = 3;
  static constexpr int64_t kBudget = 256 << 10;
  static constexpr int64_t kRows = 60'000;

  struct Made {
    std::shared_ptr<const LogicalPlan> plan;
    std::shared_ptr<Handle> split;
  };

  NodeTest() {
    for (NodeId id = 0; id < kNodes; ++id) {
      Node& node = nodes_.emplace_back(id, EngineOptions{1, kBudget, testing::TempDir()}, nullptr);
      sessions.push_back(Session::connect(node.address()));
      head_.add_node(id, {std::to_string(id), "here", 1, 0, kBudget});
    }
    carriers_.emplace_back([this] {
      while (const auto mail = head_.take()) {
        for (const auto& [id, batch] : *mail) nodes_[id].give(batch);
      }
    });
    for (NodeId id = 0; id < kNodes; ++id) {
      carriers_.emplace_back([this, id] {
        while (const auto batch = nodes_[id].take_mail()) head_.give(id, *batch);
      });
      carriers_.emplace_back([this, id] {
        while (const auto errands = nodes_[id].take_errands()) {
          for (const Errand& errand : *errands) carry(nodes_[id], errand);
        }
      });
    }
  }
  void TearDown() override {
    head_.stop();
    for (Node& node : nodes_) node.stop();
  }

  void kill(NodeId id) {
    nodes_[id].stop();
    head_.lose_node(id);
  }

  Made make(Origin origin, Dealing dealing = {}) {
    const auto plan = std::make_shared<LogicalPlan>(LogicalPlan{std::move(origin), {}, 4 << 10});
    auto [physical, spread] = make_spread(*plan, 1, kBudget, std::nullopt);
    const protocol::CreateSplit request{std::move(physical), dealing, {}, std::move(spread)};
    return {plan,
            std::make_shared<Handle>(sessions[0], sessions[0]->call<protocol::Held>(request))};
  }
  Made numbers(Dealing dealing = {}) {
    return make({"range", SourceSpec{RangeInput{kRows}}}, dealing);
  }
  Made derived(Derivation derivation, const Made& input) {
    return make({"derived", DerivedInput{.derivation = std::move(derivation),
                                         .splits = {input.split->id()},
                                         .plans = {input.plan}}});
  }
  /// Calls `after_first` once it has had a batch.
  Numbers read(const Made& made, int32_t rank = 0, std::function<void()> after_first = {}) {
    Numbers found;
    for (Stream stream(sessions[rank], made.split->id(), rank, {});
         const Table batch = stream.next();) {
      const auto& values = static_cast<const arrow::Int64Array&>(*batch->column(0)->chunk(0));
      found.insert(found.end(), values.raw_values(), values.raw_values() + values.length());
      if (after_first) std::exchange(after_first, {})();
    }
    return found;
  }
  static Numbers all_rows() {
    Numbers all(kRows);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  std::vector<std::shared_ptr<Session>> sessions;

 private:
  void carry(Node& node, const Errand& errand) {
    std::shared_ptr<arrow::Buffer> parcel;
    try {
      parcel = nodes_[errand.node].lend(errand.request);
    } catch (const Error&) {  // NOLINT(*-empty-catch): that node has stopped
    }
    try {
      parcel ? node.end_errand(errand.ticket, parcel->span_as<uint8_t>())
             : node.fail_errand(errand.ticket);
    } catch (const Error&) {  // NOLINT(*-empty-catch): and so has this one
    }
  }

  Head head_;
  std::deque<Node> nodes_;
  std::vector<std::jthread> carriers_;
};

TEST_F(NodeTest, ConsumersOnEachNodeShareTheRowsEqually) {
  const Made split = numbers({kNodes, /*equal=*/true});
  std::vector<Numbers> shares(kNodes);
  {
    std::vector<std::jthread> readers;
    readers.reserve(kNodes);
    for (int32_t rank = 0; rank < kNodes; ++rank)
      readers.emplace_back([&, rank] { shares[rank] = read(split, rank); });
  }
  Numbers all;
  for (const Numbers& share : shares) {
    EXPECT_EQ(share.size(), kRows / kNodes);
    all.insert(all.end(), share.begin(), share.end());
  }
  std::ranges::sort(all);
  EXPECT_EQ(all, all_rows());
}

TEST_F(NodeTest, ASortUndoesAShuffleThoughNodesAreLostMeanwhile) {
  const Made sorted = derived(Sort{{{"id"}}}, derived(ShuffleRows{{7}}, numbers()));
  EXPECT_EQ(read(sorted, 0, [this] { kill(1); }), all_rows());
  EXPECT_EQ(read(sorted, 0, [this] { kill(2); }), all_rows());
}

TEST_F(NodeTest, WhatOneNodeMustDoAloneIsDoneAgainIfItIsLost) {
  const Made cut = derived(Repartition{{.rows = 300}}, numbers());
  const auto kill_others = [this] {
    kill(1);
    kill(2);
  };
  EXPECT_EQ(read(cut, 0, kill_others), all_rows());
}

}  // namespace
}  // namespace headrace::cluster

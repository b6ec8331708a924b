// Statistics as data.

#include <array>

#include "stats/json_object.h"
#include "stats/stats.h"

namespace headrace {
namespace {

// In the order of their enums.
constexpr std::array kStepKinds{"read", "function", "built-in", "rearrange", "set-up", "hand-over"};
constexpr std::array kRoles{"loop", "write", "collect"};
constexpr std::array kBottlenecks{"none", "read", "transform", "consumer", "memory", "order"};

std::string optional_json(std::optional<int64_t> count) {
  return count ? std::to_string(*count) : "null";
}

JsonObject object_of(const Seconds& seconds) {
  return JsonObject()
      .put("busy", seconds.busy)
      .put("input", seconds.input)
      .put("memory", seconds.memory)
      .put("order", seconds.order)
      .put("cores", seconds.cores)
      .put("output", seconds.output);
}

std::string step_json(const StepStats& step) {
  return JsonObject()
      .put("name", step.name)
      .put("kind", kStepKinds.at(static_cast<size_t>(step.kind)))
      .put("seconds", step.seconds)
      .text();
}

std::string stage_json(const StageStats& stage) {
  return JsonObject()
      .put("name", stage.name)
      .put("workers", stage.workers)
      .put("tasks", stage.tasks)
      .put("retries", stage.retries)
      .put("blocks", stage.blocks)
      .put("rows", stage.rows)
      .put("bytes", stage.bytes)
      .put_json("expected_rows", optional_json(stage.expected_rows))
      .put("time", object_of(stage.time))
      .put("holdup", object_of(stage.holdup))
      .put_all("steps", stage.steps, step_json)
      .text();
}

std::string consumer_json(const ConsumerStats& consumer) {
  return JsonObject()
      .put("rank", consumer.rank)
      .put("role", kRoles.at(static_cast<size_t>(consumer.role)))
      .put("batches", consumer.batches)
      .put("rows", consumer.rows)
      .put("seconds", consumer.seconds)
      .put("starved_seconds", consumer.starved_seconds)
      .put("starved_share", consumer.starved_share())
      .put("batching_seconds", consumer.batching_seconds)
      .put("first_delay", consumer.first_delay)
      .put("p50_delay", consumer.p50_delay)
      .put("p95_delay", consumer.p95_delay)
      .put("longest_delay", consumer.longest_delay)
      .text();
}

std::string string_json(const std::string& text) {
  std::string json;
  append_json_string(text, /*ascii=*/true, json);
  return json;
}

}  // namespace

std::string Stats::to_json() const {
  const Verdict found = verdict();
  return JsonObject()
      .put("seconds", seconds)
      .put("cores", cores)
      .put_all("stages", stages, stage_json)
      .put_all("consumers", consumers, consumer_json)
      .put("equal", equal)
      .put("rows", rows)
      .put_json("expected_rows", optional_json(expected_rows))
      .put("dropped_rows", dropped_rows)
      .put("retries", retries())
      .put("skips", skips)
      .put_all("skipped", skipped, string_json)
      .put("failure", failure)
      .put("budget_bytes", budget_bytes)
      .put("peak_bytes", peak_bytes)
      .put("spilled_bytes", spilled_bytes)
      .put("nodes", nodes)
      .put("handed_bytes", handed_bytes)
      .put("crossed_bytes", crossed_bytes)
      .put("verdict", JsonObject()
                          .put("bottleneck", kBottlenecks.at(static_cast<size_t>(found.bottleneck)))
                          .put("subject", found.subject)
                          .put("text", found.text))
      .text();
}

}  // namespace headrace

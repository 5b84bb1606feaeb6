#include "pg/server.h"

#include "capture/downstream/inspector.h"

namespace streams::capture::downstream {
namespace {

using namespace std::chrono_literals;

}  // namespace

Inspector::Outcome Inspector::inspect(Scn position) {
  const queries::Plan plan = queries::plan(capture_id_);
  // A trouble may end with a grant, which the version does not show.
  if (!plan.needs_inspection && trouble_.empty() && !has_kept_ &&
      version_ == plan.wanted + source_.ask(queries::kTablesVersion).value_or(""))
    return {.is_done = true};
  Outcome outcome;
  std::string awaited = publish(plan, position);
  if (awaited.empty()) awaited = record(queries::plan(capture_id_), outcome);
  queries::note_obstacles(capture_id_, awaited, trouble_);
  outcome.is_done = awaited.empty();
  return outcome;
}

std::string Inspector::publish(const queries::Plan& plan, Scn position) {
  const std::string& name = source_.object_name();
  if (source_.ask(queries::kSetUpPublication, {name, "false"}) != "t")
    throw gap(cat("publication \"", name, "\" at ", source_.source_database(), " has been dropped"));
  if (plan.has_ddl && !helper_script_) helper_script_ = queries::helper_script(name, source_.major_version());
  if (source_.ask(queries::kSetUpHelper, {name, plan.wanted, plan.has_ddl ? helper_script_ : std::nullopt}) != "t")
    queries::require_inspection(capture_id_);
  std::optional<std::string> places;
  if (!plan.is_published || has_kept_) places = queries::places_at(capture_id_, position);
  for (const auto deadline = pg::Clock::now() + 1s; pg::Clock::now() < deadline;) {
    const queries::PublishingStep step =
        queries::parse_step(source_.ask(queries::kPublishTables, {name, plan.wanted, places}));
    trouble_ = step.trouble;
    if (!step.busy.empty()) return cat("a moment in which table ", step.busy, " is free at the source");
    if (step.has_changed) continue;
    has_kept_ = step.has_kept;
    return "";
  }
  return "its tables to be published";
}

std::string Inspector::record(const queries::Plan& plan, Outcome& outcome) {
  const std::string version = source_.ask(queries::kTablesVersion).value_or("");
  const std::optional<std::string> facts = source_.ask(
      queries::kPublishedFacts,
      {source_.object_name(), plan.wanted, plan.needs_inspection ? "{}" : queries::known_memberships(capture_id_)});
  if (!facts) return "DDL to end at the source";
  if (const std::string added = queries::new_memberships(capture_id_, *facts); !added.empty()) {
    if (std::exchange(settling_, added) != added) settling_bound_ = source_.ask(queries::kNextTransaction);
    if (auto older = source_.ask(queries::kOlderTransaction, {settling_bound_})) return std::move(*older);
  }
  const Scn mark = source_.write_mark();
  // The facts must not replace newer ones that the helper has sent before the mark.
  if (plan.has_ddl && plan.needs_inspection && source_.ask(queries::kTablesVersion) != version)
    return "DDL to end at the source";
  if (queries::record_inspection(capture_id_, mark, *facts, plan.needs_inspection, plan.wanted))
    outcome.found_at = mark;
  version_ = plan.wanted + version;
  return "";
}

}  // namespace streams::capture::downstream

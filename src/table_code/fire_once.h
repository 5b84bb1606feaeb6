// Triggers that fire once.
//
// What a trigger did at the source arrives as changes. So one that both ends have through a stream must not fire again
// under apply, even if it is enabled ALWAYS. Its definition stays as the source has it:
// streams_catalog.trigger_property says where it came from (see origins.cpp), and its function is not called (see
// fire_once.cpp).
#pragma once

#include "pg/guard.h"

namespace streams::table_code {

// While one exists, this process writes what another database has sent.
class ApplyScope {
 public:
  explicit ApplyScope(std::string source_database) : ApplyScope(std::move(source_database), false) {}
  ApplyScope(const ApplyScope&) = delete;
  ApplyScope& operator=(const ApplyScope&) = delete;
  ~ApplyScope() { current_ = outer_; }

  // Null outside any.
  static ApplyScope* current() { return current_; }

  // Empty if it is not known.
  const std::string source_database;
  const bool is_set_up;
  // Whether a trigger fires once, for those that have been looked up.
  std::unordered_map<Oid, bool> answers;

 protected:
  ApplyScope(std::string source, bool set_up)
      : source_database(std::move(source)), is_set_up(set_up), outer_(std::exchange(current_, this)) {}

 private:
  static inline ApplyScope* current_ = nullptr;
  ApplyScope* outer_;
};

// The same for a set-up's statements, which create the source's triggers.
class SetUpScope : public ApplyScope {
 public:
  SetUpScope() : ApplyScope("", true) {}
};

// Whether the trigger is enabled ALWAYS, and yet does not fire for what this process is writing.
bool is_skipped(const Trigger& trigger);

// Whether a trigger of the table fires in the current session_replication_role, on rows or else on TRUNCATE.
enum class TriggerLevel { Row, Truncate };
bool has_firing_trigger(Relation table, TriggerLevel level);

// Whether this database has streams_catalog.trigger_property. The hooks also run in those that lack the extension.
bool has_properties();

// Whether a trigger's or an event trigger's function is running under an ApplyScope.
bool is_firing();

void install_firing_hooks();

}  // namespace streams::table_code

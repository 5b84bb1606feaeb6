#pragma once

#include "ddl/chosen_names.h"
#include "ddl/effects.h"
#include "ddl/event_triggers.h"
#include "ddl/implied_statements.h"
#include "ddl/new_values.h"
#include "ddl/created_objects.h"
#include "ddl/grant_warnings.h"

namespace streams::ddl {

// One statement at the source, from just before it runs until just after.
//
// It is logged first, so that it precedes the rows and statements that it causes; its failure takes the log along. It
// is logged last if it commits on its way (CONCURRENTLY), or if what travels depends on its outcome.
class Recording {
 public:
  // `own_text` is the statement's part of `text`.
  Recording(Node* command, const char* text, std::string_view own_text);

  // Whether an extension's script will run at the destinations too.
  bool sends_script() const { return sends_script_; }

  void finish();

 private:
  struct Part {
    Subject subject;
    format::DdlRecord record;
  };

  // Returns whether any part travels.
  bool add_parts(Node* command, const char* text, std::string_view own_text);
  format::DdlRecord& add_part(Node* command, std::string_view own_text, const Subject& subject);
  void note_identity(Node* command, const Subject& subject);
  void await_outcome(Node* command, const char* text);
  void add_outcome();
  void around_trigger(const EventTriggerData& event, const std::function<void()>& fire);
  void log_parts();

  NodeTag kind_;
  bool commits_on_its_way_;
  bool is_tagged_;
  bool is_finished_ = false;
  EventTriggerWatch triggers_;
  Effects effects_;
  std::vector<Part> parts_;
  bool sends_script_ = false;
  std::optional<ImpliedStatements> implied_;
  std::optional<NewValues> new_values_;
  std::optional<ChosenNames> chosen_names_;
  // Set if the statement is optional when what it makes is.
  std::optional<CreatedObjects> created_;
  std::optional<GrantWarnings> grant_warnings_;
  // It has done nothing unless it has made a named object.
  bool makes_one_part_ = false;
  // The partition that gets a bound.
  RangeVar* partition_ = nullptr;
};

}  // namespace streams::ddl

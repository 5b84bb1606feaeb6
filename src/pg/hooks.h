// The extension's one ProcessUtility hook and its one object access hook. Features supply steps, and
// launcher/module.cpp lists them, so that their order stands in one place.
//
// The server calls the steps with no guard around them: each wraps its own C++ in pg::entry.
#pragma once

#include "pg/guard.h"

namespace streams::pg {

// A utility statement on its way through the steps.
struct UtilityCall {
  Node* command() const { return statement->utilityStmt; }

  // Runs the later steps, other extensions' hooks and the statement. Each step calls it once. It raises server errors.
  void proceed() const;

  PlannedStmt* statement;
  const char* text;
  bool is_read_only;
  ProcessUtilityContext context;
  ParamListInfo parameters;
  QueryEnvironment* environment;
  DestReceiver* receiver;
  QueryCompletion* completion;
  std::size_t next_step;
};

using UtilityStep = void (*)(const UtilityCall& utility);

// The first utility step is the outermost. Object access steps run in order, after other extensions' hooks.
void install_hooks(std::span<const UtilityStep> utility_steps, std::span<const object_access_hook_type> access_steps);

}  // namespace streams::pg

// The one-call set-up: maintain_tables, maintain_schemas, maintain_global, resync_table and resync_destination.
//
// A destination must get each table's rows as of one SCN, and then exactly the changes after it, while the application
// keeps writing. That can take hours, so the call only records an *operation*, and a worker carries it out:
//
//   Prepare --> Define --> Copy --> Finish --> CatchUp --> Done
//       \---------------------------^  (if nothing is to be copied)
//
// The SQL that makes an operation gives it its first step. From then on only the worker changes a step or a table's
// status. The destination keeps the state of its own loads, in destination/loads.sql.
//
// Each step is committed only after its work, and every call at the destination may be repeated. So after a crash of
// either end the worker takes the same step again. A table that was being copied then starts over from a new snapshot.
#pragma once

#include <cstdint>

namespace streams::setup {

// The call's instantiation argument, or resync_table.
enum class Mode : std::uint8_t { SingleScn, OneByOne, ResetLogs, DdlOnly, None, Resync };

enum class Step : std::uint8_t {
  // The destination gets its queue, apply and rules. The propagation is stopped until then.
  Prepare,
  // The first snapshot lists the tables, and the destination creates those that it lacks.
  Define,
  Copy,
  // The destination adds foreign keys and starts its apply.
  Finish,
  // The same, once that has had to wait for the stream.
  CatchUp,
  Done,
};

// Of one table, at the source and at the destination.
enum class CopyStatus : std::uint8_t { Pending, Copying, Done, Error };
enum class LoadState : std::uint8_t { Loading, Done, Failed };

struct Operation {
  bool needs_snapshot() const { return step == Step::Define || (step == Step::Copy && has_tables_to_copy); }

  std::int32_t id = 0;
  Mode mode = Mode::SingleScn;
  Step step = Step::Prepare;
  std::int32_t parallelism = 0;
  bool is_two_way = false;
  bool has_tables_to_copy = false;
  // A resync of resync_destination.
  bool is_repair = false;
  // The copy of add_group_member.
  bool is_join = false;
};

}  // namespace streams::setup

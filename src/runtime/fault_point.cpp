#include "pg/server.h"

#include "runtime/fault_point.h"

#include <csignal>

#include "pg/function.h"
#include "pg/wait.h"

namespace streams::runtime {
namespace {

constexpr auto kPointNames = std::to_array<std::string_view>({
    "manager_after_connect",
    "capture_after_slot_created",
    "capture_before_enqueue",
    "capture_after_enqueue",
    "capture_before_confirm",
    "capture_after_inspection",
    "preparer_before_slot_copied",
    "preparer_after_slot_copied",
    "propagation_before_send",
    "propagation_after_send",
    "propagation_before_acknowledge",
    "receiver_before_enqueue",
    "receiver_after_enqueue",
    "apply_before_index_entries",
    "apply_before_commit",
    "apply_after_commit",
    "link_before_commit",
    "link_after_commit",
    "apply_while_queuing_error",
    "queue_before_store_commit",
    "queue_after_store_commit",
    "split_after_slot_copied",
    "split_before_step_commit",
    "split_after_step_commit",
    "copy_before_snapshot",
    "copy_after_snapshot",
    "copy_after_definitions",
    "copy_after_range_read",
    "copy_after_table_closed",
    "cut_over_after_destination_fenced",
    "cut_over_after_way_back",
    "cut_over_after_writers_paused",
    "cut_over_after_delivery",
    "cut_over_before_decision",
    "cut_over_after_decision",
    "cut_over_after_destination_told",
});
static_assert(kPointNames.size() == static_cast<std::size_t>(FaultPoint::Count));

enum class Action : std::uint8_t { Off, Error, Exit, Kill, Wait };
constexpr auto kActionNames = std::to_array<std::string_view>({"off", "error", "exit", "kill", "wait"});

struct Trap {
  std::atomic<Action> action = Action::Off;
  std::atomic<int> passes_left = 0;
  std::atomic<bool> has_fired = false;
};
using Traps = std::array<Trap, kPointNames.size()>;
Traps* traps = nullptr;

std::size_t index_in(std::span<const std::string_view> names, std::string_view name, std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  std::string known;
  for (const std::string_view each : names) known += cat(known.empty() ? "" : ", ", each);
  throw Failure(sqlstate::kInvalidParameter, cat("there is no ", what, " \"", name, "\""),
                cat("Use one of ", known, "."));
}

Trap& trap_named(std::string_view name) {
  if (!superuser()) throw Failure(sqlstate::kInsufficientPrivilege, "only a superuser may use fault points");
  return (*traps)[index_in(kPointNames, name, "fault point")];
}

}  // namespace

void request_fault_point_memory() { RequestAddinShmemSpace(sizeof(Traps)); }

void attach_fault_points() {
  bool exists = false;
  traps = static_cast<Traps*>(ShmemInitStruct("pg_streams fault points", sizeof(Traps), &exists));
  if (!exists) new (traps) Traps;
}

void reach(FaultPoint point) {
  const auto index = static_cast<std::size_t>(point);
  Trap& trap = (*traps)[index];
  const Action action = trap.action;
  if (action == Action::Off || trap.passes_left-- > 0 || trap.has_fired.exchange(true)) return;
  const std::string message = cat("fault point ", kPointNames[index], " fired");
  // Logging checks for interrupts, and a pending request to stop would turn the crash into a clean exit.
  if (action == Action::Kill) HOLD_INTERRUPTS();
  pg::report(action == Action::Exit ? FATAL : LOG, message);
  if (action == Action::Error) throw Failure(sqlstate::kIoError, message);
  if (action == Action::Kill) kill(MyProcPid, SIGKILL);
  while (trap.action == Action::Wait) pg::wait(pg::Milliseconds(10));
}

STREAMS_FUNCTION(set_fault_point) {
  Trap& trap = trap_named(pg::text_argument(fcinfo, 0));
  const auto action = static_cast<Action>(index_in(kActionNames, pg::text_argument(fcinfo, 1), "fault action"));
  trap.action = Action::Off;
  if (action == Action::Off) return pg::kVoid;
  trap.passes_left = PG_GETARG_INT32(2);
  trap.has_fired = false;
  trap.action = action;
  return pg::kVoid;
}

STREAMS_FUNCTION(fault_point_fired) { return BoolGetDatum(trap_named(pg::text_argument(fcinfo, 0)).has_fired); }

}  // namespace streams::runtime

// Named places where a superuser can make a process fail once, to test recovery on a stock server.
#pragma once

#include <cstdint>

namespace streams::runtime {

enum class FaultPoint : std::uint8_t {
  ManagerAfterConnect,
  CaptureAfterSlotCreated,
  CaptureBeforeEnqueue,
  CaptureAfterEnqueue,
  CaptureBeforeConfirm,
  CaptureAfterInspection,
  PreparerBeforeSlotCopied,
  PreparerAfterSlotCopied,
  PropagationBeforeSend,
  PropagationAfterSend,
  PropagationBeforeAcknowledge,
  ReceiverBeforeEnqueue,
  ReceiverAfterEnqueue,
  ApplyBeforeIndexEntries,
  ApplyBeforeCommit,
  ApplyAfterCommit,
  LinkBeforeCommit,
  LinkAfterCommit,
  ApplyWhileQueuingError,
  QueueBeforeStoreCommit,
  QueueAfterStoreCommit,
  SplitAfterSlotCopied,
  SplitBeforeStepCommit,
  SplitAfterStepCommit,
  CopyBeforeSnapshot,
  CopyAfterSnapshot,
  CopyAfterDefinitions,
  CopyAfterRangeRead,
  CopyAfterTableClosed,
  CutOverAfterDestinationFenced,
  CutOverAfterWayBack,
  CutOverAfterWritersPaused,
  CutOverAfterDelivery,
  CutOverBeforeDecision,
  CutOverAfterDecision,
  CutOverAfterDestinationTold,
  Count,
};

void request_fault_point_memory();
void attach_fault_points();

// One load from shared memory unless the point is armed.
void reach(FaultPoint point);

}  // namespace streams::runtime

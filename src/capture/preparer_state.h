// What a capture and its preparers share. docs/internals/capture-parallelism.md has the whole picture.
#pragma once

#include "pg/wait.h"
#include "runtime/helper_pool.h"

namespace streams::capture {

struct PreparerState {
  static constexpr std::size_t kMaxPreparers = 15;

  struct Preparer {
    bool is_ready() const { return waiter != Waiter::None; }

    // Set by the preparer once it has its slot.
    std::atomic<Waiter> waiter = Waiter::None;
    std::atomic<std::uint64_t> changes = 0;
    std::uint32_t share = 0;
  };

  Scn start = kNoScn;
  Waiter capture = Waiter::None;
  int capture_number = 0;
  // Zero until the capture has given each preparer its share.
  std::atomic<std::uint32_t> share_count = 0;
  // Every rule that applies to WAL before here has been announced.
  std::atomic<XLogRecPtr> readable = InvalidXLogRecPtr;
  std::array<Preparer, kMaxPreparers> preparers;
};

inline constexpr runtime::HelperKind kPreparerKind{"preparer", "streams_preparer_main",
                                                   runtime::HelperKind::Flow::FromHelper, sizeof(PreparerState),
                                                   std::size_t{2} << 20U};

}  // namespace streams::capture

// What a capture and its preparers share. docs/internals/capture-parallelism.md has the whole picture.
#pragma once

#include "pg/wait.h"

namespace streams::capture {

// At the start of a segment that goes on with a message queue for each seat.
struct alignas(PG_CACHE_LINE_SIZE) PreparerBoard {
  static constexpr std::size_t kMaxSeats = 15;
  static constexpr std::size_t kQueueBytes = std::size_t{2} << 20U;

  struct Seat {
    bool is_taken() const { return waiter != core::Waiter::None; }

    // Set by the preparer once it has its slot.
    std::atomic<core::Waiter> waiter = core::Waiter::None;
    std::atomic<std::uint64_t> changes = 0;
    std::uint32_t share = 0;
  };

  static std::size_t bytes_for(std::size_t seat_count) { return sizeof(PreparerBoard) + seat_count * kQueueBytes; }
  void* queue_of(std::size_t seat) { return reinterpret_cast<char*>(this) + bytes_for(seat); }

  Scn start = core::kNoScn;
  core::Waiter capture = core::Waiter::None;
  int capture_number = 0;
  // Zero until the capture has dealt out the shares.
  std::atomic<std::uint32_t> share_count = 0;
  // Every rule that holds for WAL before here has been announced.
  std::atomic<XLogRecPtr> readable = InvalidXLogRecPtr;
  std::array<Seat, kMaxSeats> seats;
};

}  // namespace streams::capture

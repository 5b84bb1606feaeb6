// The frame of a batch and the codes inside it. docs/batch-format.md describes the whole.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/scn.h"

namespace streams::format {

inline constexpr std::uint16_t kFormatVersion = 2;
// Queue tables, error queues and held changes outlive an upgrade.
inline constexpr std::uint16_t kOldestFormatVersion = 1;
inline constexpr std::size_t kBatchHeaderBytes = 52;
inline constexpr std::size_t kMaxBatchBytes = std::size_t{896} * 1024;
inline constexpr std::size_t kMaxValueBytes = (std::size_t{1} << 30U) - 1;

// A batch holds either whole transactions (none, if it only marks progress) or one part of a single transaction.
struct BatchHeader {
  bool is_whole() const { return part == 0 && !is_continued; }
  // Every transaction up to here is complete once this batch has been read.
  Scn boundary() const { return is_continued ? follows : end_scn; }

  std::uint32_t length = 0;
  std::uint16_t version = kFormatVersion;
  bool is_continued = false;
  bool has_pieces = false;
  // Set for every batch of format 1, whose header does not tell.
  bool may_have_control_messages = false;
  // The batch, or the transaction that it is a part of, has all that committed after `follows` and up to `end_scn`.
  Scn follows = kNoScn;
  Scn end_scn = kNoScn;
  std::uint32_t part = 0;
  // Control messages count too.
  std::uint32_t change_count = 0;
  std::int64_t last_commit_time = 0;
  std::uint32_t transaction_count = 0;
  std::uint32_t body_checksum = 0;
};

// Reads and checks the header at the start of the bytes.
BatchHeader read_header(std::string_view bytes);

// Checks a batch's length and both checksums.
BatchHeader verify_batch(std::string_view batch);

// Overwrites the first kBatchHeaderBytes of the batch.
void write_header(std::string& batch, const BatchHeader& header);

// A record's first byte is one of these, or a Command with the flags that follow.
namespace record {
inline constexpr std::uint8_t kControlMessage = 0x0D;
inline constexpr std::uint8_t kTransaction = 0x0E;
inline constexpr std::uint8_t kPiece = 0x0F;
inline constexpr std::uint8_t kCommandMask = 0x0F;
inline constexpr std::uint8_t kHasOldRow = 0x10;
inline constexpr std::uint8_t kHasNewRow = 0x20;
inline constexpr std::uint8_t kHasTag = 0x40;

// A value starts with a varint: a Value::State without bytes, kValueInPieces, or kValueInline plus its length.
inline constexpr std::uint32_t kValueInPieces = 3;
inline constexpr std::uint32_t kValueInline = 4;
}  // namespace record

}  // namespace streams::format

#include "format/batch_format.h"

#include "base/checksum.h"
#include "base/text.h"
#include "format/wire.h"

namespace streams::format {
namespace {

constexpr std::uint16_t kContinued = 1;
constexpr std::uint16_t kHasPieces = 2;
constexpr std::uint16_t kHasControlMessages = 4;
constexpr std::size_t kCheckedHeaderBytes = kBatchHeaderBytes - sizeof(std::uint32_t);

}  // namespace

BatchHeader read_header(std::string_view bytes) {
  WireReader in(bytes);
  BatchHeader header;
  header.length = in.fixed<std::uint32_t>();
  header.version = in.fixed<std::uint16_t>();
  const auto flags = in.fixed<std::uint16_t>();
  header.is_continued = (flags & kContinued) != 0;
  header.has_pieces = (flags & kHasPieces) != 0;
  header.may_have_control_messages = (flags & kHasControlMessages) != 0 || header.version == 1;
  header.follows = in.fixed<Scn>();
  header.end_scn = in.fixed<Scn>();
  header.part = in.fixed<std::uint32_t>();
  header.change_count = in.fixed<std::uint32_t>();
  header.last_commit_time = in.fixed<std::int64_t>();
  header.transaction_count = in.fixed<std::uint32_t>();
  header.body_checksum = in.fixed<std::uint32_t>();
  if (in.fixed<std::uint32_t>() != crc32c(bytes.substr(0, kCheckedHeaderBytes))) {
    throw damaged_batch("the header's checksum is wrong");
  }
  if (header.version < kOldestFormatVersion || header.version > kFormatVersion ||
      (flags & ~(kContinued | kHasPieces | kHasControlMessages)) != 0) {
    throw Failure(sqlstate::kFeatureNotSupported, cat("batch format version ", header.version, " is not known here"),
                  "Upgrade pg_streams on this server.");
  }
  if (header.length <= kBatchHeaderBytes || header.length > kMaxBatchBytes) throw damaged_batch("its length is wrong");
  if (header.end_scn <= header.follows) throw damaged_batch("it ends before it begins");
  return header;
}

BatchHeader verify_batch(std::string_view batch) {
  const BatchHeader header = read_header(batch);
  if (header.length != batch.size()) throw damaged_batch("its length is wrong");
  if (header.body_checksum != crc32c(batch.substr(kBatchHeaderBytes))) throw damaged_batch("its checksum is wrong");
  return header;
}

void write_header(std::string& batch, const BatchHeader& header) {
  char* out = batch.data();
  out = put_fixed(out, header.length);
  out = put_fixed(out, header.version);
  // Format 1 does not know that flag.
  const bool flags_messages = header.may_have_control_messages && header.version > 1;
  out = put_fixed(
      out, static_cast<std::uint16_t>((header.is_continued ? kContinued : 0) | (header.has_pieces ? kHasPieces : 0) |
                                      (flags_messages ? kHasControlMessages : 0)));
  out = put_fixed(out, header.follows);
  out = put_fixed(out, header.end_scn);
  out = put_fixed(out, header.part);
  out = put_fixed(out, header.change_count);
  out = put_fixed(out, header.last_commit_time);
  out = put_fixed(out, header.transaction_count);
  out = put_fixed(out, header.body_checksum);
  put_fixed(out, crc32c({batch.data(), kCheckedHeaderBytes}));
}

}  // namespace streams::format

// Whatever a sender puts on the wire is either refused with a Failure, or decodes to rows that can be read whole.
#include <algorithm>
#include <cstdlib>

#include "../unit/golden_batch.h"
#include "format/batch_decoder.h"
#include "base/checksum.h"
#include "format/compression.h"
#include "format/ddl_record.h"
#include "base/failure.h"

namespace streams::format {

// A hostile sender computes right checksums, and a fuzzer cannot.
std::uint32_t crc32c(std::string_view /*bytes*/) { return 0; }

namespace {

// Sets the length, and zeroes both checksums.
std::string framed(std::string bytes) {
  if (bytes.size() < kBatchHeaderBytes) return bytes;
  std::string length;
  append_fixed(length, static_cast<std::uint32_t>(bytes.size()));
  bytes.replace(0, length.size(), length);
  return bytes.replace(kBatchHeaderBytes - 8, 8, 8, '\0');
}

void read_whole(const Change& change) {
  for (const std::span<Value> row : {change.old_row, change.new_row}) {
    if (!row.empty() && row.size() != change.table->columns.size()) std::abort();
    for (const Value& value : row) {
      if (std::string(value.bytes()) != value.bytes()) std::abort();
    }
  }
  if (change.command == Command::Ddl) ddl_record_of(change);
}

template <typename Body>
void unless_refused(Body body) {
  try {
    body();
  } catch (const Failure&) {
    return;
  }
}

void decode(std::string_view input) {
  // Laid over a valid batch too, so that no corpus is needed to get past the first fields.
  std::string mutated = golden_batch();
  mutated.resize(std::max(mutated.size(), input.size()));
  for (std::size_t i = 0; i < input.size(); ++i) mutated[i] = static_cast<char>(mutated[i] ^ input[i]);

  for (const auto purpose : {BatchDecoder::Purpose::Use, BatchDecoder::Purpose::Check}) {
    BatchDecoder decoder(purpose);
    for (const std::string& bytes : {mutated, std::string(input)}) {
      unless_refused([&] {
        Batch batch;
        batch.bytes = framed(bytes);
        decoder.decode(batch);
        if (purpose == BatchDecoder::Purpose::Use) std::ranges::for_each(batch.changes, read_whole);
      });
    }
  }
  unless_refused([&] { DdlRecord::decode(input); });
  unless_refused([&] {
    std::string plain;
    decompress_batch(input, static_cast<std::int64_t>(2 * input.size()), plain);
  });
}

}  // namespace
}  // namespace streams::format

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  streams::format::decode({data, size});
  return 0;
}

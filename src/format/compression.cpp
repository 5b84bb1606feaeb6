#include "format/compression.h"

#include <lz4.h>

#include "format/batch_format.h"
#include "base/failure.h"

namespace streams::format {
namespace {

constexpr std::size_t kSmallestWorthTrying = 256;

}  // namespace

bool compress_batch(std::string& batch) {
  if (batch.size() < kSmallestWorthTrying) return false;
  // LZ4 gives up as soon as it overruns this.
  std::string block(batch.size() - batch.size() / 16, '\0');
  const int length =
      LZ4_compress_default(batch.data(), block.data(), static_cast<int>(batch.size()), static_cast<int>(block.size()));
  if (length == 0) return false;
  // A copy of the right size, since the window is limited by size and not by capacity.
  std::string(block, 0, length).swap(batch);
  return true;
}

void decompress_batch(std::string_view block, std::int64_t length, std::string& batch) {
  if (length <= 0 || length > static_cast<std::int64_t>(kMaxBatchBytes) || block.size() > kMaxBatchBytes) {
    throw damaged_batch("its length is out of bounds");
  }
  batch.resize(length);
  if (LZ4_decompress_safe(block.data(), batch.data(), static_cast<int>(block.size()), static_cast<int>(length)) !=
      length) {
    throw damaged_batch("it cannot be decompressed");
  }
}

}  // namespace streams::format

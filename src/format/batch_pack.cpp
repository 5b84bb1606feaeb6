#include "format/batch_pack.h"

#include "base/failure.h"

namespace streams::format {
namespace {

constexpr std::size_t kLengthBytes = 4;

}  // namespace

BatchPacker::BatchPacker(const Transaction& transaction)
    : writer_(kNoScn, [this](const std::string& batch, const BatchHeader& /*header*/) {
        for (std::size_t i = 0; i < kLengthBytes; ++i) pack_ += static_cast<char>(batch.size() >> (8 * i));
        pack_ += batch;
      }) {
  writer_.begin(transaction);
}

std::string BatchPacker::finish() {
  writer_.commit();
  writer_.flush();
  return std::move(pack_);
}

std::string_view take_batch(std::string_view& pack) {
  std::size_t length = 0;
  for (std::size_t i = 0; i < std::min(kLengthBytes, pack.size()); ++i) {
    length |= std::size_t{static_cast<unsigned char>(pack[i])} << (8 * i);
  }
  if (pack.size() < kLengthBytes + length) throw damaged_batch("it ends before its length");
  const std::string_view batch = pack.substr(kLengthBytes, length);
  pack.remove_prefix(kLengthBytes + length);
  return batch;
}

}  // namespace streams::format

#include "format/compression.h"

#include "format/batch_format.h"
#include "support.h"

namespace streams::format {
namespace {

TEST(Compression, LeavesNoiseAlone) {
  const std::string noise(Random(1).bytes(10'000));
  std::string batch = noise;
  EXPECT_FALSE(compress_batch(batch));
  EXPECT_EQ(batch, noise);
}

TEST(Compression, OnlyTheTrueLengthIsAccepted) {
  const std::string plain(10'000, 'x');
  std::string block = plain;
  ASSERT_TRUE(compress_batch(block));
  std::string batch;
  decompress_batch(block, 10'000, batch);
  EXPECT_EQ(batch, plain);
  for (const std::int64_t length : std::vector<std::int64_t>{-1, 0, 9'999, 10'001, kMaxBatchBytes + 1}) {
    EXPECT_THROW(decompress_batch(block, length, batch), Failure) << length;
  }
}

}  // namespace
}  // namespace streams::format

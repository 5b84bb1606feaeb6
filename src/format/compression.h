// LZ4 for batches on the wire. Queues and tables keep them uncompressed.
#pragma once

#include <string>
#include <string_view>

namespace streams::format {

// Replaces the batch by its LZ4 block and returns true, unless that would save too little.
bool compress_batch(std::string& batch);

// `length` is the sender's word for the batch's size. Throws unless that is within bounds and the block gives just so
// many bytes.
void decompress_batch(std::string_view block, std::int64_t length, std::string& batch);

}  // namespace streams::format

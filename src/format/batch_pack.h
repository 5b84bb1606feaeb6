// A run of batches as one string, each with its length before it: how a copy's rows travel and held changes wait.
#pragma once

#include "format/batch_writer.h"

namespace streams::format {

// Packs changes as one transaction.
class BatchPacker {
 public:
  explicit BatchPacker(const Transaction& transaction);

  void reserve(std::size_t bytes) { pack_.reserve(bytes); }
  void add(const Change& change) { writer_.add(change); }

  // Without the batch that is being filled.
  std::size_t size() const { return pack_.size(); }

  std::string finish();

 private:
  std::string pack_;
  BatchWriter writer_;
};

// Takes the first batch off a pack, which is not trusted.
std::string_view take_batch(std::string_view& pack);

}  // namespace streams::format

#pragma once

#include "setup/snapshot.h"

namespace streams::setup {

// A snapshot of this database, which a slot of this process holds.
class LocalSnapshot final : public CopySnapshot {
 public:
  explicit LocalSnapshot(Oid reader) : reader_(reader) {}

  void take(const std::function<void()>& first_look) override;
  void release() override;
  std::vector<std::unique_ptr<TableReader>> readers_of(std::span<const Oid> tables) override;

  // A copy in the current memory context. Call it inside pg::call.
  Snapshot restore() const { return RestoreSnapshot(const_cast<char*>(serialized_.data())); }

 private:
  Oid reader_;
  std::vector<char> serialized_;
};

}  // namespace streams::setup

// Where an apply's changes go: to this database's tables (local_writer.h), or over a link (remote/remote_writer.h).
//
// All that comes before a write is the same for both: rules, grouping, merging, sorting, replay and the error queue.
#pragma once

#include "pg/server.h"

#include "apply/mapping/shortcuts.h"
#include "apply/table/index_search.h"
#include "apply/table/truncation.h"
#include "ddl/execution.h"

namespace streams::apply {

// A smaller group may succeed.
struct GroupTooLarge : Failure {
  explicit GroupTooLarge(std::string_view how)
      : Failure(sqlstate::kConfigurationLimit, cat("the group of transactions ", how)) {}
};

// Writes for one local transaction. After an exception it may only be destroyed.
class Writer {
 public:
  using Names = std::span<const format::TableName>;

  // A message of a source transaction.
  struct Message {
    std::int64_t number = 0;
    std::string activity;
  };

  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  // Null if the change may run code that reads other rows. The result lasts until the next call.
  virtual const Shortcuts* shortcuts_for(const format::Change& change, Names names) = 0;
  // An insert, an update or a delete. It allocates in the current memory context, which the caller resets afterwards.
  // `position` rises in the source's order.
  virtual void write(const format::Change& change, Names names, const format::Transaction& transaction,
                     std::uint64_t position) = 0;
  // Asks for a page that a change will need, if it may be sorted. It allocates as write() does.
  virtual void prefetch(const format::Change& /*change*/, Names /*names*/, RowPage /*page*/) {}
  // These two follow close().
  virtual void truncate(Truncation& truncation) = 0;
  virtual void execute(std::span<const ddl::Statement> statements) = 0;

  // Returns once all changes so far have been written.
  virtual void flush() = 0;
  // The same if much is waiting. For either, no change may be outstanding that comes before one that was written.
  virtual void flush_if_full() {}
  virtual void fire_deferred_triggers() = 0;
  virtual void end_source_transaction() = 0;
  // Flushes, and forgets the tables. It may be used again afterwards.
  virtual void close() = 0;

  virtual std::size_t locked_tables() const = 0;
  // Whether changes must be written in their order, even where no code or constraint could tell.
  virtual bool keeps_order() const = 0;

  // A writer that does not wait for each change's outcome notes which message comes next, and which one has failed.
  virtual void expect(const std::function<Message()>& /*next*/) {}
  virtual const Message* failed_message() const { return nullptr; }

  // Whether two source tables are written to one table, and their keys' bytes cannot be compared.
  bool has_clashing_keys() const { return has_clashing_keys_; }

 protected:
  void note_source(Oid table, std::uint64_t key_shape) {
    has_clashing_keys_ |= key_shapes_.try_emplace(table, key_shape).first->second != key_shape;
  }
  void forget_sources() { key_shapes_.clear(); }

 private:
  // That of each table's first source table, since the last statement.
  std::unordered_map<Oid, std::uint64_t> key_shapes_;
  bool has_clashing_keys_ = false;
};

}  // namespace streams::apply

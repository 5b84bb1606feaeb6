// Writing an apply's changes over a link, as SQL.
//
// Statements go out without waiting for answers, and each answer is checked for the rows that it should have hit. So a
// failure shows some changes later, and at the latest in flush().
//
// Where the link's user may not set session_replication_role, foreign keys act at the far end. Their tables' changes
// then keep the source's order.
#pragma once

#include "pg/server.h"

#include "apply/remote/pending_rows.h"
#include "apply/table/writer.h"
#include "apply/remote/cascades.h"

namespace streams::apply::remote {

class RemoteWriter final : public Writer {
 public:
  RemoteWriter(const ApplyContext& context, Pace pace, bool is_for_copy);

  const Shortcuts* shortcuts_for(const format::Change& change, Names names) override;
  void write(const format::Change& change, Names names, const format::Transaction& transaction,
             std::uint64_t position) override;
  void truncate(Truncation& truncation) override;
  void execute(std::span<const ddl::Statement> statements) override;

  void flush() override;
  void fire_deferred_triggers() override;
  void end_source_transaction() override;
  void close() override;

  std::size_t locked_tables() const override { return locked_.size(); }
  bool keeps_order() const override { return false; }

  void expect(const std::function<Message()>& next) override { message_ = std::make_shared<Message>(next()); }
  const Message* failed_message() const override { return failed_message_.get(); }

 private:
  PendingRows& rows_of(const format::Change& change, Names names);
  void shape_insert(const FarTable& table, const format::Change& change);
  void shape_change(const FarTable& table, const format::Change& change);
  void turn_to(PendingRows& rows);
  void write_identity(PendingRows& rows, const format::Change& change);
  void send(PendingRows& rows);
  void send_all();
  void call(const char* statement, std::initializer_list<std::string_view> parameters = {});
  void check_answer(const FarTable& table, const Shape& shape, std::size_t rows, const std::string& answer);

  const ApplyContext& context_;
  Pace pace_;
  bool is_for_copy_;
  link::JoinedTransaction& far_;

  // By the id of the source's table.
  std::unordered_map<std::uint32_t, PendingRows> tables_;
  std::unordered_set<Oid> locked_;
  std::vector<PendingRows*> unsent_;
  std::size_t unsent_bytes_ = 0;
  // The last to get a change: among those that keep their order, and for each table at the far end.
  PendingRows* last_ordered_ = nullptr;
  std::unordered_map<Oid, PendingRows*> last_of_table_;
  // Of the change being written. It is kept for its memory.
  Shape shape_;
  bool needs_recheck_ = false;
  bool has_deferred_ = false;
  bool has_other_identity_ = false;

  Cascades cascades_;

  std::shared_ptr<const Message> message_;
  std::shared_ptr<const Message> failed_message_;
};

}  // namespace streams::apply::remote

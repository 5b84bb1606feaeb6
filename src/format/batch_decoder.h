#pragma once

#include <map>
#include <unordered_map>

#include "format/batch_format.h"
#include "format/lcr.h"
#include "format/wire.h"

namespace streams::format {

// A value that came in pieces.
struct LargeValue {
  std::unique_ptr<char[]> memory;  // NOLINT(modernize-avoid-c-arrays): must not be touched before its bytes arrive
  std::uint32_t size = 0;
  std::uint32_t filled = 0;
};

// A batch and, once decoded, its contents, which point into it. Keep one for reuse: its memory stays allocated.
struct Batch {
  struct Section {
    Transaction transaction;
    std::span<Change> changes;
    std::span<const ControlMessage> messages{};
  };

  std::string bytes;
  BatchHeader header;
  // The batch's transactions, or its part of one.
  std::vector<Section> sections;
  std::vector<Change> changes;
  std::vector<ControlMessage> messages;
  std::vector<Value> values;
  std::vector<LargeValue> large_values;
};

// Decodes one lane's batches, in order. It trusts nothing in them.
class BatchDecoder {
 public:
  // One that only checks does not put large values together.
  enum class Purpose { Use, Check };

  explicit BatchDecoder(Purpose purpose = Purpose::Use) : purpose_(purpose) {}

  // Checks batch.bytes and fills in the rest. The tables stay valid until forget_tables().
  void decode(Batch& batch);

  // The tables of a batch, without decoding or checking its changes.
  const std::unordered_map<std::uint32_t, const Table*>& tables_of(std::string_view batch);

  // Drops the pieces of a transaction that was broken off. decode() does so itself at the start of the next.
  void start_afresh() { waiting_values_.clear(); }

  // Descriptions pile up as tables are altered, so a long-lived reader forgets them now and then.
  bool has_too_many_tables() const;
  void forget_tables();

 private:
  void read_tables(WireReader& in);
  void read_transaction(WireReader& in, Batch& batch);
  void read_piece(WireReader& in);
  void read_change(WireReader& in, std::uint8_t code, Batch& batch);
  void read_row(WireReader& in, const Table& table, Batch& batch);
  void convert_old_heartbeat(Batch& batch);
  void link(Batch& batch) const;

  Purpose purpose_;
  std::map<std::string, std::shared_ptr<const Table>, std::less<>> known_tables_;
  std::size_t known_table_bytes_ = 0;
  std::unordered_map<std::uint32_t, const Table*> batch_tables_;
  // For the next change, perhaps in a later batch.
  std::vector<LargeValue> waiting_values_;
  std::size_t values_taken_ = 0;
  // The arrays grow while a batch is read, so spans are made last, from these.
  std::vector<std::uint8_t> change_codes_;
  struct SectionStart {
    std::size_t change;
    std::size_t message;
  };
  std::vector<SectionStart> section_starts_;
};

}  // namespace streams::format

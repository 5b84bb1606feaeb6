// A table under automatic conflict resolution. Its own definition says so, and thus travels with dumps and with DDL:
//
//   column streams_stamp, triggers ~streams_stamp and ~streams_verify    the rows' stamps
//   column streams_life_N, trigger ~streams_counter_N                    a counter, which is the trigger's column
//
// The tilde makes them fire after the application's triggers.
#pragma once

#include "pg/memory.h"
#include "stamps/rule.h"

namespace streams::stamps {

// Attributes count from zero.
class StampedTable {
 public:
  // The values of a row's key, in the key's order.
  using Key = std::vector<Datum>;

  struct Counter {
    int number;
    int attribute;
    int life_attribute;
  };

  // Null for any other table.
  static std::shared_ptr<const StampedTable> of(Relation table);
  explicit StampedTable(Relation table);

  bool is_own_column(int attribute) const;

  template <typename ValueOf>
  Key key_from(ValueOf&& value_of) const {
    Key key;
    key.reserve(key_attributes.size());
    for (const int attribute : key_attributes) key.push_back(value_of(attribute).value);
    return key;
  }

  // These compare as the key's index does, so that 1.0 is 1.00.
  bool is_same(const Key& one, const Key& other) const;
  std::int64_t hash(const Key& key) const;
  // A text[], which reads alike under any settings.
  Datum to_texts(const Key& key) const;
  Key from_texts(Datum texts) const;

  // The topmost table that has the key. All its partitions share their tombstones.
  Oid family;
  // Empty if it has no key, and so takes only inserts.
  std::vector<int> key_attributes;
  int stamp_attribute;
  std::vector<Counter> counters;
  // Whether one of the application's columns comes after the stamp.
  bool has_later_column = false;

 private:
  struct KeyPart {
    Oid type = InvalidOid;
    Oid collation = InvalidOid;
    FmgrInfo equals{};
    // Unset if the type has no hash that agrees with the index.
    FmgrInfo hash{};
  };

  void find_key(Relation table);
  void find_counters(Relation table);

  pg::Arena memory_;
  // The functions keep their own caches in these.
  mutable std::vector<KeyPart> parts_;
  bool has_plain_texts_ = true;
};

bool is_stamped(Relation table);

}  // namespace streams::stamps

#include "pg/server.h"

#include "stamps/stamped_table.h"

#include "pg/commands.h"
#include "pg/datum.h"
#include "pg/identity.h"
#include "pg/names.h"
#include "pg/settings.h"
#include "pg/unique_keys.h"
#include "pg/triggers.h"

extern "C" {
#include "common/hashfn.h"
}

namespace streams::stamps {
namespace {

std::unordered_map<Oid, std::shared_ptr<const StampedTable>> stamped_tables;

void forget_stamped_table(Datum /*argument*/, Oid table) {
  OidIsValid(table) ? (void)stamped_tables.erase(table) : stamped_tables.clear();
}

int own_attribute(Relation table, const std::string& name) {
  const int attribute = pg::call([&] { return attnameAttNum(table, name.c_str(), false); }) - 1;
  if (attribute >= 0 && TupleDescAttr(RelationGetDescr(table), attribute)->atttypid == INT8OID) return attribute;
  throw Failure(sqlstate::kUndefinedColumn,
                cat("table ", pg::name_of_table(RelationGetRelid(table)), " lacks the bigint column ", name,
                    ", which its automatic conflict resolution needs"),
                "Call apply_adm.remove_auto_cdr, and then add_auto_cdr.");
}

std::optional<pg::UniqueKey> best_key_of(Relation table) {
  std::vector<int> all(RelationGetNumberOfAttributes(table));
  std::ranges::generate(all, [next = 0]() mutable { return next++; });
  return pg::unique_key_within(table, all);
}

bool is_counter_type(const FormData_pg_attribute& column) {
  const Oid type = pg::call([&] { return getBaseType(column.atttypid); });
  return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID;
}

template <typename Body>
void under_pinned_settings(bool is_needed, Body&& body) {
  pg::run_as_if(is_needed, GetUserId(), [&] {
    if (is_needed) pg::pin_values_in_scope();
    body();
  });
}

}  // namespace

bool is_stamped(Relation table) {
  return std::ranges::any_of(pg::triggers_in(table->trigdesc),
                             [](const Trigger& trigger) { return std::strcmp(trigger.tgname, "~streams_stamp") == 0; });
}

std::shared_ptr<const StampedTable> StampedTable::of(Relation table) {
  if (const auto known = stamped_tables.find(RelationGetRelid(table)); known != stamped_tables.end())
    return known->second;
  if (!is_stamped(table)) return nullptr;
  static bool is_watching = false;
  if (!std::exchange(is_watching, true)) pg::call([] { CacheRegisterRelcacheCallback(forget_stamped_table, 0); });
  auto described = std::make_shared<const StampedTable>(table);
  return stamped_tables[RelationGetRelid(table)] = std::move(described);
}

StampedTable::StampedTable(Relation table)
    : family(RelationGetRelid(table)), stamp_attribute(own_attribute(table, std::string(kStampColumn))) {
  find_key(table);
  find_counters(table);
  for (int i = stamp_attribute; i < RelationGetNumberOfAttributes(table); ++i) {
    has_later_column |= !is_own_column(i) && !TupleDescAttr(RelationGetDescr(table), i)->attisdropped;
  }
}

void StampedTable::find_key(Relation table) {
  std::vector<Oid> lineage{family};
  if (table->rd_rel->relispartition) {
    std::ranges::copy(pg::oids_in(pg::call([&] { return get_partition_ancestors(family); })),
                      std::back_inserter(lineage));
  }
  for (auto id = lineage.rbegin(); id != lineage.rend() && key_attributes.empty(); ++id) {
    Relation holder = pg::call([&] { return table_open(*id, AccessShareLock); });
    const pg::UniqueKey key = best_key_of(holder).value_or(pg::UniqueKey{});
    family = *id;
    parts_.resize(key.attributes.size());
    key_attributes.resize(key.attributes.size());
    pg::call([&] {
      Relation index = OidIsValid(key.index) ? index_open(key.index, AccessShareLock) : nullptr;
      for (std::size_t i = 0; i < parts_.size(); ++i) {
        const FormData_pg_attribute& column = *TupleDescAttr(RelationGetDescr(holder), key.attributes[i]);
        const Oid indexed = index->rd_opcintype[i];
        const Oid equals = get_opfamily_member(index->rd_opfamily[i], indexed, indexed, BTEqualStrategyNumber);
        KeyPart& part = parts_[i];
        part.type = getBaseType(column.atttypid);
        part.collation = index->rd_indcollation[i];
        fmgr_info_cxt(get_opcode(equals), &part.equals, memory_.context());
        const TypeCacheEntry* type = lookup_type_cache(part.type, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);
        if (type->eq_opr == equals && OidIsValid(type->hash_extended_proc)) {
          fmgr_info_cxt(type->hash_extended_proc, &part.hash, memory_.context());
        }
        key_attributes[i] = attnameAttNum(table, NameStr(column.attname), false) - 1;
      }
      if (index != nullptr) index_close(index, AccessShareLock);
      table_close(holder, AccessShareLock);
    });
  }
  constexpr auto kPlainTypes =
      std::to_array<Oid>({INT2OID, INT4OID, INT8OID, NUMERICOID, TEXTOID, VARCHAROID, UUIDOID});
  has_plain_texts_ =
      std::ranges::all_of(parts_, [&](const KeyPart& part) { return std::ranges::count(kPlainTypes, part.type) > 0; });
}

void StampedTable::find_counters(Relation table) {
  constexpr std::string_view kPrefix = "~streams_counter_";
  for (const Trigger& trigger : pg::triggers_in(table->trigdesc)) {
    const std::string_view name = trigger.tgname;
    if (!name.starts_with(kPrefix) || trigger.tgnattr != 1) continue;
    const int attribute = trigger.tgattr[0] - 1;
    if (!is_counter_type(*TupleDescAttr(RelationGetDescr(table), attribute))) continue;
    int number = 0;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
    counters.push_back({number, attribute, own_attribute(table, cat("streams_life_", number))});
  }
}

bool StampedTable::is_own_column(int attribute) const {
  return attribute == stamp_attribute || std::ranges::count(counters, attribute, &Counter::life_attribute) > 0;
}

bool StampedTable::is_same(const Key& one, const Key& other) const {
  return one.size() == other.size() && pg::call([&] {
           for (std::size_t i = 0; i < one.size(); ++i) {
             if (!DatumGetBool(FunctionCall2Coll(&parts_[i].equals, parts_[i].collation, one[i], other[i])))
               return false;
           }
           return true;
         });
}

std::int64_t StampedTable::hash(const Key& key) const {
  return pg::call([&] {
    std::uint64_t sum = 0;
    for (std::size_t i = 0; i < key.size(); ++i) {
      if (!OidIsValid(parts_[i].hash.fn_oid)) continue;
      sum = hash_combine64(sum, DatumGetUInt64(FunctionCall2Coll(&parts_[i].hash, parts_[i].collation, key[i], 0)));
    }
    return static_cast<std::int64_t>(sum);
  });
}

Datum StampedTable::to_texts(const Key& key) const {
  std::vector<std::string> texts;
  under_pinned_settings(!has_plain_texts_, [&] {
    for (std::size_t i = 0; i < key.size(); ++i) texts.emplace_back(pg::text_of(key[i], parts_[i].type));
  });
  return pg::Argument(texts).value;
}

StampedTable::Key StampedTable::from_texts(Datum texts) const {
  std::vector<std::string> parts;
  pg::read_datum(texts, TEXTARRAYOID, parts);
  Key key(parts.size() == parts_.size() ? parts.size() : 0);
  under_pinned_settings(!has_plain_texts_, [&] {
    pg::call([&] {
      for (std::size_t i = 0; i < key.size(); ++i) {
        Oid input = InvalidOid;
        Oid argument = InvalidOid;
        getTypeInputInfo(parts_[i].type, &input, &argument);
        key[i] = OidInputFunctionCall(input, parts[i].data(), argument, -1);
      }
    });
  });
  return key;
}

}  // namespace streams::stamps

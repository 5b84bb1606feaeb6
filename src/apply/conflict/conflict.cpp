#include "pg/server.h"

#include "apply/conflict/conflict.h"

#include "apply/mapping/shown_row.h"
#include "pg/datum.h"

namespace streams::apply {

using Method = ConflictList::Method;

bool Conflict::is_sent(int attribute) const {
  const TablePlan::Column& planned = plan_.columns[attribute];
  return planned.is_written &&
         (change_.new_row[planned.source].is_known() || change_.old_row[planned.source].is_known());
}

// A large value that the update left alone is only in the old row.
NullableDatum Conflict::value(Side side, int attribute) const {
  if (side == Side::Local) return {local_.values[attribute], local_.nulls[attribute]};
  TablePlan::Column& planned = plan_.columns[attribute];
  const bool is_new = side == Side::New && change_.new_row[planned.source].is_known();
  const format::Value& sent = (is_new ? change_.new_row : change_.old_row)[planned.source];
  NullableDatum result{};
  result.value = pg::call([&] { return planned.reader.read_unchecked(sent, &result.isnull); });
  if (side == Side::New) pg::call([&] { planned.reader.check(result.value, result.isnull); });
  return result;
}

// As in RowFinder, types need no equality operator.
bool Conflict::is_same(int attribute) const {
  const NullableDatum old = value(Side::Old, attribute);
  const NullableDatum local = value(Side::Local, attribute);
  if (old.isnull || local.isnull) return old.isnull == local.isnull;
  const FormData_pg_attribute& type = column(attribute);
  return pg::call([&] { return datum_image_eq(old.value, local.value, type.attbyval, type.attlen); }) ||
         std::strcmp(pg::text_of(old.value, type.atttypid), pg::text_of(local.value, type.atttypid)) == 0;
}

bool Conflict::detect(std::span<const int> attributes) {
  const bool is_update = change_.command == format::Command::Update;
  const std::set<int>& ignored = is_update ? plan_.settings.ignored_on_update : plan_.settings.ignored_on_delete;
  for (const int attribute : attributes) {
    const int source = plan_.columns[attribute].source;
    if (!change_.old_row[source].is_known() || (is_update && !sets_column(change_, source))) continue;
    if (!ignored.contains(attribute) && !is_same(attribute)) differing_.push_back(attribute);
  }
  return !differing_.empty();
}

std::string Conflict::differing_columns() const {
  std::string names;
  for (const int attribute : differing_) names += cat(names.empty() ? "" : ", ", NameStr(column(attribute).attname));
  return names;
}

std::optional<std::string> Conflict::resolve() {
  std::vector<int> unlisted = differing_;
  for (const ConflictList& list : plan_.settings.conflict_lists) {
    if (std::erase_if(unlisted, [&](int i) { return std::ranges::count(list.attributes, i) > 0; }) == 0) continue;
    if (const auto obstacle = resolve(list)) return cat(list.method_name, " cannot decide: ", *obstacle, ".");
  }
  if (unlisted.empty()) return std::nullopt;
  return cat("No update conflict handler lists column ", NameStr(column(unlisted.front()).attname), ".");
}

std::optional<std::string> Conflict::resolve(const ConflictList& list) {
  for (const int attribute : list.attributes) {
    if (list.method != Method::Discard && !is_sent(attribute)) {
      return cat("the change has no column ", NameStr(column(attribute).attname));
    }
  }
  bool does_source_win = list.method == Method::Overwrite;
  if (list.method == Method::Maximum || list.method == Method::Minimum) {
    const int judge = list.resolution_attribute;
    if (judge < 0) return cat("the table has no column ", list.resolution_column);
    const NullableDatum incoming = value(Side::New, judge);
    if (incoming.isnull || local_.nulls[judge]) return cat("column ", list.resolution_column, " is NULL");
    const int order = compare_with_local(judge, incoming.value);
    if (order == 0) return cat("column ", list.resolution_column, " is equal on both sides");
    does_source_win = (order > 0) == (list.method == Method::Maximum);
  }
  const bool is_delta = list.method == Method::Delta;
  for (const int attribute : list.attributes) {
    const bool adds = is_delta && sets_column(change_, plan_.columns[attribute].source);
    const auto outcome = adds ? add_difference(attribute) : value(does_source_win ? Side::New : Side::Local, attribute);
    if (!outcome) return cat("a value of column ", NameStr(column(attribute).attname), " is NULL or missing");
    decided_.emplace_back(attribute, *outcome);
  }
  const std::string_view winner = does_source_win ? "SOURCE" : "DESTINATION";
  resolutions_.push_back({&list, is_delta ? "BOTH" : winner, json_of(Side::Old, list), json_of(Side::New, list),
                          json_of(Side::Local, list)});
  return std::nullopt;
}

int Conflict::compare_with_local(int attribute, Datum incoming) const {
  const FormData_pg_attribute& type = column(attribute);
  return pg::call([&] {
    TypeCacheEntry* entry = lookup_type_cache(type.atttypid, TYPECACHE_CMP_PROC_FINFO);
    if (!OidIsValid(entry->cmp_proc)) {
      ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
              errmsg("the type of resolution column \"%s\" has no order", NameStr(type.attname)));
    }
    return DatumGetInt32(
        FunctionCall2Coll(&entry->cmp_proc_finfo, type.attcollation, incoming, local_.values[attribute]));
  });
}

// The sum is taken in numeric, where the difference of two integers cannot overflow.
std::optional<NullableDatum> Conflict::add_difference(int attribute) const {
  if (!change_.old_row[plan_.columns[attribute].source].is_known()) return std::nullopt;
  const FormData_pg_attribute& type = column(attribute);
  std::vector<Datum> terms;
  for (const Side side : {Side::Local, Side::New, Side::Old}) {
    const NullableDatum term = value(side, attribute);
    if (term.isnull) return std::nullopt;
    const char* text = pg::text_of(term.value, type.atttypid);
    terms.push_back(pg::call([&] { return DirectFunctionCall3(numeric_in, CStringGetDatum(text), 0, -1); }));
  }
  return pg::call([&] {
    const Datum sum = DirectFunctionCall2(numeric_sub, DirectFunctionCall2(numeric_add, terms[0], terms[1]), terms[2]);
    Oid input = InvalidOid;
    Oid argument = InvalidOid;
    getTypeInputInfo(type.atttypid, &input, &argument);
    char* text = DatumGetCString(DirectFunctionCall1(numeric_out, sum));
    return NullableDatum{OidInputFunctionCall(input, text, argument, type.atttypmod), false};
  });
}

std::string Conflict::json_of(Side side, const ConflictList& list) const {
  ShownRow row;
  for (const int attribute : list.attributes) {
    if (side != Side::Local && !is_sent(attribute)) continue;
    if (side == Side::Old && !change_.old_row[plan_.columns[attribute].source].is_known()) continue;
    row.add(column(attribute), value(side, attribute));
  }
  return row.as_json();
}

void Conflict::store_decisions(RowValues row) const {
  for (const auto& [attribute, outcome] : decided_) {
    row.values[attribute] = outcome.value;
    row.nulls[attribute] = outcome.isnull;
  }
}

}  // namespace streams::apply

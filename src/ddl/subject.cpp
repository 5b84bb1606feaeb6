#include "pg/server.h"

#include "ddl/subject.h"

#include "ddl/former_names.h"
#include "pg/names.h"
#include "ddl/repack.h"

namespace streams::ddl {
namespace {

bool is_ours(Oid catalog, Oid object) {
  return OidIsValid(object) && pg::call([&] {
           const Oid extension = catalog == ExtensionRelationId ? object : getExtensionOfObject(catalog, object);
           return OidIsValid(extension) && extension == get_extension_oid("pg_streams", true);
         });
}

bool is_of_repack(const Place& place) {
  return pg::call([&] {
    return is_work_schema(place.schema) ||
           (is_work_on_table(place.table, place.name) && get_relname_relid(place.name, place.schema) != place.table);
  });
}

bool is_local(const Place& place, std::string_view schema) {
  return place.is_local || schema.starts_with("pg_") || schema == "information_schema" ||
         is_ours(NamespaceRelationId, place.schema) || is_ours(place.address.classId, place.address.objectId) ||
         is_of_repack(place);
}

std::vector<Oid> lineage_of(Oid table) {
  if (!OidIsValid(table)) return {};
  std::vector<Oid> ids{table};
  const List* ancestors =
      pg::call([&] { return get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL; });
  for (int i = 0; i < list_length(ancestors); ++i) ids.push_back(list_nth_oid(ancestors, i));
  return ids;
}

}  // namespace

Subject subject_at(const Place& place) {
  Subject subject;
  subject.address = place.address;
  subject.table = place.table;
  const char* schema = pg::call([&] { return get_namespace_name(place.schema); });
  const bool is_new_schema = place.address.classId == NamespaceRelationId && !OidIsValid(place.schema);
  subject.object =
      is_new_schema ? format::TableName{place.name, ""} : format::TableName{schema ? schema : "", place.name};
  subject.is_local = is_local(place, subject.object.schema);
  if (subject.is_local) return subject;
  if (place.address.classId == RelationRelationId) {
    subject.relation_kind = pg::call([&] { return get_rel_relkind(place.address.objectId); });
  }

  const std::vector<Oid> lineage = lineage_of(place.table);
  if (place.is_new_relation || lineage.empty()) {
    subject.names.push_back({subject.object.schema, place.is_new_relation ? place.name : ""});
  }
  for (const Oid id : lineage) subject.names.push_back(pg::name_of_table(id));
  subject.former_names = former_names_of(lineage, subject.names);
  return subject;
}

std::vector<Subject> subjects_of(Node* command, const char* text) {
  std::vector<Subject> subjects;
  for (const Place* place : pg::items<Place>(pg::call([&] { return places_of(command, text); }))) {
    subjects.push_back(subject_at(*place));
  }
  return subjects;
}

std::optional<Subject> subject_of_relation(Oid relation) {
  const Place* place = pg::call([&] { return place_of_relation(relation); });
  return place != nullptr ? std::optional(subject_at(*place)) : std::nullopt;
}

std::vector<Oid> descendants_of(Oid table, LOCKMODE lock) {
  return pg::oids_in(pg::call([&] { return find_all_inheritors(table, lock, nullptr); }));
}

std::string label_of(const format::TableName& object) {
  if (object.schema.empty()) return object.name.empty() ? "the database" : object.name;
  return object.name.empty() ? cat("schema ", object.schema) : cat(object);
}

}  // namespace streams::ddl

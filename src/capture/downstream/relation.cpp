#include "pg/server.h"

#include "capture/downstream/relation.h"

#include "rules/load_rules.h"

namespace streams::capture::downstream {
namespace {

using format::Value;

Failure bad_value() { return {sqlstate::kProtocolViolation, "the source has sent a row that does not fit its table"}; }

}  // namespace

SourceRelation::SourceRelation(format::pgoutput::Relation relation, std::uint64_t number, const TypeNames& types,
                               const SourceMeaning& meaning, bool is_binary)
    : id_(relation.id),
      number_(number),
      name_(std::move(relation.name)),
      logs_whole_rows_(relation.logs_whole_rows),
      numbers_(2 * relation.columns.size()) {
  static const std::map<Oid, std::uint8_t> kForms{{BOOLOID, kBoolean}, {INT2OID, 2},        {INT4OID, 4},
                                                  {INT8OID, 8},        {TEXTOID, kAsItIs},  {VARCHAROID, kAsItIs},
                                                  {JSONOID, kAsItIs},  {BPCHAROID, kAsItIs}};
  for (const auto& sent : relation.columns) {
    const auto named = types.find(sent.type_id);
    format::Column& column = columns_.emplace_back(format::Column{
        sent.name, named != types.end() ? named->second : name_of_built_in_type(sent.type_id), sent.type_modifier});
    const auto form = kForms.find(built_in_type(column.type));
    column.is_key = sent.is_key || logs_whole_rows_;
    column.is_binary = is_binary || form != kForms.end();
    is_readable_ &= !is_binary || has_binary_form(column.type);
    forms_.push_back(column.is_binary && !is_binary ? form->second : std::uint8_t{kAsItIs});
    meaning.describe(column);
  }
}

void SourceRelation::describe(const SourceCatalog& catalog, const rules::RuleBook& book,
                              const std::string& source_database, const std::string& encoding) {
  const Facts* facts = catalog.find(id_);
  if (facts == nullptr) return description.reset();
  format::TableDefinition definition = catalog.describe(*facts);
  // Another partition may have a row with the same key, and only the constraints tell the two apart.
  if (facts->has_own_key) definition.truncated.bounds = catalog.bounds_of(*facts);
  convert_names(definition, encoding);
  // The facts may lag behind pgoutput's name. But a sender does not describe a table again when its schema is renamed.
  const std::string& schema = definition.lineage.front().schema;
  if (std::exchange(schema_by_facts_, schema) == name_.schema) name_.schema = schema;
  definition.lineage.front() = name_;
  definition.logs_whole_rows = logs_whole_rows_;
  definition.columns = columns_;
  rules = rules::rules_for(book, *format::Table::create(definition), source_database);
  definition.captured_from = std::max(definition.captured_from, rules.passing_since());
  if (!description || definition != *description) description = format::Table::create(std::move(definition));
}

void SourceRelation::convert(std::span<Value> row, bool is_old) {
  if (row.empty()) return;
  if (row.size() != columns_.size()) throw bad_value();
  for (std::size_t i = 0; i < row.size(); ++i) {
    Value& value = row[i];
    if (is_old && !columns_[i].is_key) value = {};
    if (forms_[i] == kAsItIs || value.state != Value::State::Present) continue;
    std::int64_t number = value.bytes() == "t" ? 1 : 0;
    const char* end = value.data + value.size;
    if (forms_[i] != kBoolean && std::from_chars(value.data, end, number).ptr != end) throw bad_value();
    std::uint64_t& bytes = numbers_[2 * i + (is_old ? 1 : 0)];
    bytes = pg_hton64(number);
    value = Value::present({reinterpret_cast<char*>(&bytes + 1) - forms_[i], forms_[i]});
  }
}

void convert_names(format::TableDefinition& definition, const std::string& encoding) {
  const int number = pg_char_to_encoding(encoding.c_str());
  const auto convert = [&](std::string& text) {
    text = std::string(pg::call([&] { return pg_server_to_any(text.c_str(), static_cast<int>(text.size()), number); }));
  };
  for (auto* names : {&definition.lineage, &definition.former_names}) {
    for (format::TableName& name : *names) {
      convert(name.schema);
      convert(name.name);
    }
  }
  definition.truncated.for_each_condition([&](format::RowCondition& condition) {
    convert(condition.text);
    std::ranges::for_each(condition.columns, convert);
  });
  definition.encoding = encoding;
}

}  // namespace streams::capture::downstream

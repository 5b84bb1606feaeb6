#include "pg/server.h"

#include "apply/remote/far_column.h"

#include "base/text.h"
#include "pg/client_encoding.h"
#include "pg/names.h"
#include "pg/types.h"
#include "values/contents.h"
#include "values/text.h"

namespace streams::apply::remote {
namespace {

constexpr std::string_view kDataException = "22000";
constexpr int kUsualMoneyDigits = 2;
constexpr int kFirstWithInfiniteIntervals = 17;
// The place of the length of the one dimension.
constexpr std::size_t kCountOffset = 12;

void append_word(std::string& out, std::uint32_t word) {
  word = pg_hton32(word);
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

bool is_extreme_interval(std::string_view bytes) {
  using namespace std::string_view_literals;
  return bytes == "\x7f\xff\xff\xff\xff\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff"sv ||
         bytes == "\x80\0\0\0\0\0\0\0\x80\0\0\0\x80\0\0\0"sv;
}

}  // namespace

ArrayParameter::ArrayParameter(Oid element_type) {
  for (const std::uint32_t word : {1U, 1U, element_type, 0U, 1U}) append_word(bytes_, word);
}

void ArrayParameter::add(std::optional<std::string_view> element) {
  append_word(bytes_, element ? element->size() : UINT32_MAX);
  if (element) bytes_ += *element;
  ++count_;
}

std::string_view ArrayParameter::finish() {
  const std::uint32_t count = pg_hton32(count_);
  std::memcpy(&bytes_[kCountOffset], &count, sizeof count);
  return bytes_;
}

FarColumn::FarColumn(queries::ColumnFacts facts, const format::Table& source, const link::JoinedTransaction& far,
                     MemoryContext lasting)
    : queries::ColumnFacts(std::move(facts)), encoding_(pg::encoding_of(source)) {
  format::Column sent = source.columns.at(this->source());
  check_money(sent, far.money_digits());
  const bool is_same =
      sent.type == format::TableName{"pg_catalog", built_in_type} && (modifier == -1 || modifier == sent.type_modifier);
  // This server's own money and intervals have no say.
  sent.money_digits = -1;
  pg::call([&] {
    const Oid own_type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(built_in_type.c_str()),
                                         ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
    if (is_same && sent.is_binary && !is_array &&
        (encoding_ == GetDatabaseEncoding() || pg::wire_form_of(own_type) == pg::WireForm::Number)) {
      element_type_ = pg::binary_type_of(sent);
      is_text_direct_ = element_type_ == TEXTOID;
      refuses_extreme_intervals_ = element_type_ == INTERVALOID &&
                                   sent.has_finite_intervals == (far.major_version() >= kFirstWithInfiniteIntervals);
      return;
    }
    const bool is_read_here = OidIsValid(own_type) && (sent.is_binary || !is_same) &&
                              (values::contents_of(own_type) & (values::kReference | values::kComposite)) == 0;
    read_type_ = is_read_here ? own_type : TEXTOID;
    FormData_pg_attribute attribute{};
    namestrcpy(&attribute.attname, name.c_str());
    attribute.atttypid = read_type_;
    attribute.atttypmod = is_read_here ? modifier : -1;
    get_typlenbyval(read_type_, &attribute.attlen, &attribute.attbyval);
    reader_.initialize(sent, encoding_, attribute, lasting);
  });
}

// As values::MeaningCheck, but by the far end's lc_monetary.
void FarColumn::check_money(const format::Column& sent, int far_digits) {
  const bool is_money_at_source = sent.is_binary && sent.money_digits >= 0;
  if ((!has_money && !is_money_at_source) || (sent.money_digits < 0 && sent.type.name.ends_with("money"))) return;
  const int digits = sent.money_digits >= 0 ? sent.money_digits : kUsualMoneyDigits;
  const int read_digits = has_money ? far_digits : kUsualMoneyDigits;
  if (digits == read_digits) return;
  refusal_ = cat("money in column \"", name, "\" has ", digits,
                 " fraction digits at the source, but would be read with ", read_digits, " at the destination");
}

void FarColumn::check_meaning(const format::Value& value) const {
  if (!refusal_.empty()) {
    throw Failure(
        kDataException, refusal_,
        "Give the column the source's type, and the destination the source's lc_monetary with ALTER DATABASE. "
        "Then try again.");
  }
  if (refuses_extreme_intervals_ && is_extreme_interval(value.bytes())) {
    throw Failure(kDataException, cat("an interval of column \"", name, "\" would be infinite at only one end"),
                  "Change the value at the source, and call streams_adm.resync_table for its table.");
  }
}

std::string FarColumn::parameter(std::size_t number) const {
  return cat("$", number, "::", is_direct() ? type : "pg_catalog.text", "[]");
}

std::string FarColumn::value_of(std::string_view element) const {
  if (is_direct()) return std::string(element);
  if (built_in_type != "regproc" && built_in_type != "regoper") return cat(element, "::", type);
  // An overloaded one comes with its argument types.
  return cat("CASE WHEN pg_catalog.strpos(", element, ", '(') OPERATOR(pg_catalog.>) 0 THEN ", element, "::pg_catalog.",
             built_in_type == "regproc" ? "regprocedure" : "regoperator", "::", type, " ELSE ", element, "::", type,
             " END");
}

std::size_t FarColumn::add(const format::Value& value, bool is_written, ArrayParameter& array) {
  if (value.state != format::Value::State::Present) {
    array.add(std::nullopt);
    return 0;
  }
  check_meaning(value);
  if (is_direct()) {
    array.add(value.bytes());
    return value.size;
  }
  const pg::ClientEncodingScope encoding(encoding_);
  const std::string_view text = pg::call([&] {
    bool is_null = false;
    const Datum datum = reader_.read_unchecked(value, &is_null);
    if (is_written && reader_.may_round()) reader_.refuse_if_rounded(value, datum);
    return values::write_text(datum, read_type_);
  });
  array.add(text);
  return text.size();
}

}  // namespace streams::apply::remote

#include "pg/server.h"

#include "values/meaning.h"

#include <langinfo.h>

#include <clocale>

#include "pg/default_settings.h"
#include "pg/types.h"
#include "values/contents.h"

namespace streams::values {
namespace {

using pg::kHasInfiniteIntervals;

// The fraction digits of money in the C locale, in which its text travels, and in any locale that gives none.
constexpr int kUsualDigits = 2;
constexpr int kMostDigits = 10;

int digits_of_database() {
  const std::string name = pg::default_setting("lc_monetary");
  const locale_t locale = newlocale(LC_MONETARY_MASK, name.c_str(), nullptr);
  if (locale == nullptr) return kUsualDigits;
  const int digits = static_cast<unsigned char>(*nl_langinfo_l(FRAC_DIGITS, locale));
  freelocale(locale);
  return digits <= kMostDigits ? digits : kUsualDigits;
}

bool is_extreme(const Interval& interval) {
  const std::tuple parts{interval.month, interval.day, interval.time};
  return parts == std::tuple{PG_INT32_MAX, PG_INT32_MAX, PG_INT64_MAX} ||
         parts == std::tuple{PG_INT32_MIN, PG_INT32_MIN, PG_INT64_MIN};
}

}  // namespace

void describe_meaning(Oid type, format::Column& column) {
  const unsigned contents = pg::call([&] { return contents_of(type); });
  column.has_finite_intervals = (contents & (kInterval | kComposite)) != 0 && !kHasInfiniteIntervals;
  if ((contents & (kMoney | kComposite)) != 0) column.money_digits = static_cast<std::int8_t>(digits_of_database());
}

MeaningCheck::MeaningCheck(const format::Column& source, const FormData_pg_attribute& column)
    : column_name_(column.attname),
      is_money_at_source_(source.is_binary && source.money_digits >= 0),
      money_digits_(source.is_binary && !is_money_at_source_ ? kUsualDigits : source.money_digits) {
  // A source of release 1.0 does not say.
  if (source.money_digits < 0 && source.type.name.ends_with("money")) money_digits_ = -1;
  const unsigned contents = contents_of(column.atttypid);
  if (!is_money_at_source_ && (contents & (kMoney | kComposite)) == 0) money_digits_ = -1;
  may_hold_intervals_ = source.has_finite_intervals == kHasInfiniteIntervals &&
                        ((contents & (kInterval | kComposite)) != 0 || source.type.name.ends_with("interval"));
}

void MeaningCheck::check_money(Datum value, Oid type) {
  if (is_money_at_source_) return check_digits((contents_of(type) & kMoney) != 0);
  const auto check_part = [&](Datum /*part*/, Oid part_type) {
    if (part_type == MONEYOID || type_is_range(part_type) || type_is_multirange(part_type)) check_digits(true);
  };
  for_each_part(value, type, kMoney, std::ref(check_part));
}

void MeaningCheck::check_intervals(Datum value, Oid type) const {
  const auto check_part = [&](Datum part, Oid part_type) {
    if (part_type != INTERVALOID || !is_extreme(*DatumGetIntervalP(part))) return;
    ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
            kHasInfiniteIntervals
                ? errmsg("a finite value of column \"%s\" would be an infinite interval here", NameStr(column_name_))
                : errmsg("column \"%s\" cannot hold an infinite interval before PostgreSQL 17", NameStr(column_name_)),
            errhint("Change the value at the source, and call streams_adm.resync_table for its table."));
  };
  for_each_part(value, type, kInterval, std::ref(check_part));
}

void MeaningCheck::check_digits(bool is_money_here) {
  if (money_digits_ < 0) return;
  const int digits = is_money_here ? digits_of_database() : kUsualDigits;
  if (digits != money_digits_) {
    ereport(
        ERROR, errcode(ERRCODE_DATA_EXCEPTION),
        errmsg("money in column \"%s\" has %d fraction digits at the source, but would be read with %d here",
               NameStr(column_name_), money_digits_, digits),
        errhint("Give the column the source's type, and this database the source's lc_monetary with ALTER DATABASE. "
                "Then try again."));
  }
  money_digits_ = -1;
}

}  // namespace streams::values

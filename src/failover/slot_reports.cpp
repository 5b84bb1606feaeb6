#include "pg/server.h"

#include "failover/slot_reports.h"

extern "C" {
#include "access/xlogrecovery.h"
#include "libpq-fe.h"
#include "replication/walsender.h"
}

#include "pg/function.h"
#include "pg/lock.h"
#include "runtime/registry.h"

namespace streams::failover {
namespace {

struct Report {
  TimestampTz time = 0;
  std::array<char, 4096> text{};
};
using Reports = std::array<Report, 2 * runtime::kMaxStandbys>;

// Under the registry's lock.
Reports* reports = nullptr;
char* setting = nullptr;

std::string_view standby_of(std::string_view report) { return report.substr(0, report.find(',')); }

void take_report(const char* text, void* /*extra*/) {
  if (!am_walsender || MyProc == nullptr || text[0] == '\0') return;
  const pg::LockGuard lock(runtime::registry().lock);
  auto* place =
      std::ranges::find(*reports, standby_of(text), [](const Report& old) { return standby_of(old.text.data()); });
  if (place == reports->end()) place = std::ranges::min_element(*reports, {}, &Report::time);
  place->time = GetCurrentTimestamp();
  strlcpy(place->text.data(), text, place->text.size());
}

}  // namespace

void define_slot_report_setting() {
  DefineCustomStringVariable("pg_streams.standby_report", "Set by a standby, to say which slots it has.", nullptr,
                             &setting, "", PGC_BACKEND, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
                             nullptr, take_report, nullptr);
}

void request_slot_report_memory() { RequestAddinShmemSpace(sizeof(Reports)); }

void attach_slot_reports() {
  bool exists = false;
  reports = static_cast<Reports*>(ShmemInitStruct("pg_streams slot reports", sizeof(Reports), &exists));
  if (!exists) new (reports) Reports();
}

void send_slot_report(const std::string& items) {
  if (PrimarySlotName[0] == '\0') return;
  const std::string options = cat("-c pg_streams.standby_report=", PrimarySlotName, items);
  const auto keywords =
      std::to_array<const char*>({"dbname", "replication", "application_name", "connect_timeout", "options", nullptr});
  const auto values =
      std::to_array<const char*>({PrimaryConnInfo, "true", "pg_streams slot report", "2", options.c_str(), nullptr});
  PQfinish(PQconnectdbParams(keywords.data(), values.data(), 1));
}

// Those that are recent.
STREAMS_FUNCTION(slot_reports) {
  const TimestampTz oldest = GetCurrentTimestamp() - std::chrono::microseconds(3 * kSlotReportInterval).count();
  std::vector<Report> recent;
  {
    const pg::LockGuard lock(runtime::registry().lock);
    for (const Report& report : *reports) {
      if (report.time > oldest) recent.push_back(report);
    }
  }
  pg::ResultSet rows(fcinfo);
  for (const Report& report : recent)
    rows.add({std::string(standby_of(report.text.data())), report.text.data(), pg::Time{report.time}});
  return pg::kVoid;
}

}  // namespace streams::failover

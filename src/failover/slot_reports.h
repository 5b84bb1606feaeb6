// Tells a primary which slots its standbys have, since the server does not.
//
// A standby opens a replication connection as its WAL receiver does, which needs no further right or link. The report
// is the value of a setting in the start-up packet, and the connection is closed at once. It reads
// STANDBY_SLOT[,cannot_capture][,SLOT=CONFIRMED_SCN]...
#pragma once

#include <chrono>
#include <string>

namespace streams::failover {

inline constexpr std::chrono::seconds kSlotReportInterval{10};

void define_slot_report_setting();
void request_slot_report_memory();
void attach_slot_reports();

// Takes what follows the standby's name. A failure only shows as a missing report.
void send_slot_report(const std::string& items);

}  // namespace streams::failover

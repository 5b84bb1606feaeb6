// Times a link with statements that need no privilege at its far end.
#include "pg/server.h"

#include "link/connection.h"
#include "pg/function.h"

namespace streams::link {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t kRoundTrips = 5;
constexpr std::size_t kChunkBytes = std::size_t{64} << 10U;
constexpr std::size_t kMostChunks = 1024;
constexpr auto kSendingTime = 1s;

Seconds median_round_trip(Connection& connection) {
  std::array<Seconds, kRoundTrips> times{};
  for (Seconds& time : times) {
    const auto began = pg::Clock::now();
    connection.query("SELECT");
    time = pg::Clock::now() - began;
  }
  std::ranges::sort(times);
  return times[kRoundTrips / 2];
}

// Counts what has arrived when the time is up, so that a slow link takes no longer than a fast one.
double bytes_per_second(Connection& connection, Seconds round_trip) {
  connection.prepare("swallow", "SELECT pg_catalog.octet_length($1)", std::array<Oid, 1>{BYTEAOID});
  // Random bytes, so that a compressing tunnel cannot make the link look faster.
  std::string chunk(kChunkBytes, '\0');
  pg_strong_random(chunk.data(), chunk.size());

  const auto began = pg::Clock::now();
  auto last_arrival = began;
  std::size_t sent = 0;
  std::size_t arrived = 0;
  while (true) {
    for (; connection.poll(); ++arrived) last_arrival = pg::Clock::now();
    if (arrived == kMostChunks || (arrived > 0 && pg::Clock::now() >= began + round_trip + kSendingTime)) break;
    if (sent < kMostChunks && !connection.is_congested()) {
      connection.send("swallow", std::array<std::string_view, 1>{chunk});
      ++sent;
    } else {
      pg::wait(100ms, connection.socket(), connection.socket_events());
    }
  }
  const Seconds elapsed = last_arrival - began;
  return static_cast<double>(arrived * kChunkBytes) / std::max(elapsed - round_trip, elapsed / 2).count();
}

}  // namespace

// time_link(server, role) -> (round_trip_ms, mb_per_second)
STREAMS_FUNCTION(time_link) {
  Connection connection(options_of(PG_GETARG_OID(0), PG_GETARG_OID(1)), "pg_streams measure_link");
  const Seconds round_trip = median_round_trip(connection);
  return pg::record_result(fcinfo, {round_trip.count() * 1000, bytes_per_second(connection, round_trip) / (1U << 20U)});
}

}  // namespace streams::link

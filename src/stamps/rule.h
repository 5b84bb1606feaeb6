// Automatic conflict resolution: the rule by which every database that takes writes ends with the same rows.
//
// Each write has a *stamp*. For a key the greatest one wins, and a delete leaves its stamp in a *tombstone*. A counter
// adds up every change's difference, also where the rest of the change loses. A difference belongs to one *life* of the
// row, which an insert begins. The totals of lives that are not the row's are put aside, since a later change of such a
// life brings it back.
//
// So the outcome does not depend on the order in which changes arrive. docs/internals/active-active.md has the rest.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace streams::stamps {

// Microseconds since 2020, and then the number of the database that wrote.
using Stamp = std::int64_t;

inline constexpr int kWriterBits = 12;
// Of a row that is older than its stamp column. No real stamp is as low, and hardly an application's number as high.
inline constexpr Stamp kUnstamped = Stamp{1} << 56U;
inline constexpr std::string_view kStampColumn = "streams_stamp";

constexpr Stamp stamp_at(std::int64_t time, int writer) { return (time << kWriterBits) + writer; }
constexpr std::int64_t time_of(Stamp stamp) { return stamp >> kWriterBits; }

// For a write that replaces `earlier`, whatever the clock says.
constexpr Stamp stamp_after(Stamp earlier, Stamp now) {
  return now > earlier ? now : now + stamp_at(time_of(earlier) - time_of(now) + 1, 0);
}

// `known` is the stamp of the key's row, or else of its tombstone. Equal stamps are of one write that is sent again.
constexpr bool wins(Stamp incoming, std::optional<Stamp> known) { return !known || incoming >= *known; }

// The stamp that a row got from the clock at its insert. A row that is older than its counter has a negative one.
using Life = std::int64_t;

constexpr Life life_before_counter(Stamp stamp) { return -stamp; }

// A counter's total is NULL until a change of its life gives it a value.
template <typename Number>
struct Tally {
  Life life = 0;
  std::optional<Number> total;
};

template <typename Number>
struct CounterChange {
  // Empty if it was made before the column became a counter.
  std::optional<Life> life;
  Stamp stamp = 0;
  // An insert has no `before`.
  std::optional<Number> before;
  std::optional<Number> after;

  Life own_life() const { return life.value_or(life_before_counter(stamp)); }

  // `known` is what this database has of that life.
  Tally<Number> added_to(const std::optional<Tally<Number>>& known) const {
    if (!known && own_life() < 0) return {own_life(), after};
    const std::optional<Number> total = known ? known->total : std::nullopt;
    if (!life || !after) return {own_life(), total};
    const Number difference = before ? *after - *before : *after;
    return {own_life(), total ? *total + difference : difference};
  }
};

template <typename Number>
struct Counted {
  // Empty if the key is left with no row.
  std::optional<Tally<Number>> in_row;
  std::optional<Tally<Number>> put_aside;
};

// For an insert or an update. `take_aside` removes the total that is put aside for a life, and returns it.
template <typename Number, typename TakeAside>
Counted<Number> count(const CounterChange<Number>& change, bool does_win, const std::optional<Tally<Number>>& in_row,
                      TakeAside&& take_aside) {
  if (in_row && in_row->life == change.own_life()) return {change.added_to(in_row), std::nullopt};
  const Tally<Number> own = change.added_to(std::forward<TakeAside>(take_aside)(change.own_life()));
  return does_win ? Counted<Number>{own, in_row} : Counted<Number>{in_row, own};
}

}  // namespace streams::stamps

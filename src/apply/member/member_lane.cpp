#include "pg/server.h"

#include "apply/member/member_lane.h"

#include "apply/member/queries.h"
#include "pg/guard.h"

namespace streams::apply::member {

using MessageKind = format::ControlMessage::Kind;

void MemberLane::keep(const format::Batch& batch, Scn boundary) const {
  queries::keep_batch(apply_id_, batch.header, boundary, batch.bytes);
}

void MemberLane::tell_position(Scn position) const {
  queries::tell_writers(MessageKind::AppliedPosition, cat(raw(position), " ", source_));
}

void MemberLane::note_messages(const format::Batch& batch, Scn position) {
  for (const format::Batch::Section& section : batch.sections) {
    if (section.transaction.commit_scn > position) return;
    for (const auto& [kind, payload] : section.messages) {
      const std::size_t space = payload.find(' ');
      if (kind != MessageKind::AppliedPosition || space == std::string_view::npos) continue;
      std::uint64_t scn = 0;
      std::from_chars(payload.data(), payload.data() + space, scn);
      seen_[std::string(payload.substr(space + 1))] = Scn{scn};
    }
  }
}

bool MemberLane::is_early() const {
  return std::ranges::any_of(seen_, [](const auto& seen) { return queries::is_behind(seen.first, seen.second); });
}

}  // namespace streams::apply::member

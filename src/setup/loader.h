// What the destination's ways of writing a copy's rows share.
#pragma once

#include <functional>

#include "apply/settings/apply_context.h"
#include "apply/table/truncation.h"
#include "apply/transaction/admission.h"
#include "format/batch_decoder.h"

namespace streams::setup {

// Runs `body` with an apply's settings and a new snapshot.
void as_an_apply(const std::function<void()>& body);

void for_each_batch(std::string_view pack, const std::function<void(format::Batch&)>& visit);

// Writes a pack of inserts, and returns how many passed the rules. `choose` may first take some out of each batch.
std::int64_t write_rows(std::int32_t apply_id, std::string_view pack,
                        const std::function<void(format::Batch&)>& choose);

// Has `remove` delete the rows that a pack of TRUNCATEs stands for, once the apply's rules have seen them.
void remove_rows(std::int32_t apply_id, std::string_view pack, const apply::Truncation::Remover& remove);

}  // namespace streams::setup

#pragma once

#include "apply/table/sorted_entries.h"

namespace streams::apply {

// The leaf of a B-tree on which the entry most likely is, found without reading any leaf. InvalidBlockNumber if the
// tree has only one, or changes meanwhile. For use inside pg::call.
BlockNumber likely_leaf_of(Relation index, EntryValues& entry);

}  // namespace streams::apply

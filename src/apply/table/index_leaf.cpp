#include "pg/server.h"

#include "apply/table/index_leaf.h"

extern "C" {
#include "access/nbtree.h"
#include "storage/bufmgr.h"
}

namespace streams::apply {
namespace {

template <typename Read>
auto read_page(Relation index, BlockNumber block, Read&& read) {
  const Buffer buffer = ReadBuffer(index, block);
  LockBuffer(buffer, BT_READ);
  const auto result = read(BufferGetPage(buffer));
  UnlockReleaseBuffer(buffer);
  return result;
}

// Under the last item that is below the key. The first one is below all.
BlockNumber child_for(Relation index, BTScanInsert key, Page page, std::uint32_t level) {
  if (PageIsNew(page)) return InvalidBlockNumber;
  const BTPageOpaqueData* header = BTPageGetOpaque(page);
  if (P_IGNORE(header) || header->btpo_level != level) return InvalidBlockNumber;
  OffsetNumber low = P_FIRSTDATAKEY(header);
  OffsetNumber high = PageGetMaxOffsetNumber(page);
  if (high < low) return InvalidBlockNumber;
  while (low < high) {
    const OffsetNumber middle = (low + high + 1) / 2;
    if (_bt_compare(index, key, page, middle) > 0) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return BTreeTupleGetDownLink(reinterpret_cast<IndexTuple>(PageGetItem(page, PageGetItemId(page, low))));
}

}  // namespace

BlockNumber likely_leaf_of(Relation index, EntryValues& entry) {
  BTScanInsert key =
      _bt_mkscankey(index, index_form_tuple(RelationGetDescr(index), entry.values.data(), entry.nulls.data()));
  key->scantid = nullptr;
  const BTMetaPageData tree = read_page(index, BTREE_METAPAGE, [](Page page) { return *BTPageGetMeta(page); });
  BlockNumber block = tree.btm_fastlevel > 0 ? tree.btm_fastroot : InvalidBlockNumber;
  for (std::uint32_t level = tree.btm_fastlevel; level > 0 && BlockNumberIsValid(block); --level) {
    block = read_page(index, block, [&](Page page) { return child_for(index, key, page, level); });
  }
  return block;
}

}  // namespace streams::apply

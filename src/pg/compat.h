// Every difference between server versions. They may raise server errors: use them inside pg::call.
#pragma once

#include "pg/server.h"

namespace streams::pg {

// Whether the current user owns it, or is a superuser.
bool owns_database(Oid database);

// The name in ALTER TABLE ... ALTER CONSTRAINT.
const char* altered_constraint(const AlterTableCmd& step);

// Logical decoding.
HeapTuple old_tuple_of(ReorderBufferChange* change);
HeapTuple new_tuple_of(ReorderBufferChange* change);
// The tablespace and file of a row change's table, as one number.
std::uint64_t storage_of(const ReorderBufferChange& change);
void create_ephemeral_slot(const char* name);
void acquire_slot(const char* name);
bool is_invalidated(const ReplicationSlotPersistentData& slot);
// The server's own copying of slots to standbys, which came with PostgreSQL 17. The slot may be in use.
void set_slot_synchronized(const char* name, bool is_wanted);
bool is_synchronized_copy(const ReplicationSlotPersistentData& slot);

// Temporary files. Both return the count of bytes, or -1.
ssize_t write_file(File file, const char* bytes, std::size_t count, off_t offset);
ssize_t read_file(File file, char* bytes, std::size_t count, off_t offset);

bool walk_expression(Node* node, bool (*walker)(Node*, void*), void* context);
// The same for what the parser has made, before analysis.
bool walk_raw_expression(Node* node, bool (*walker)(Node*, void*), void* context);

// Whether the attribute, counted from zero, has a NOT NULL constraint that holds for every row.
bool is_never_null(Relation table, int attribute);
// The same from the catalog, with no lock on the table.
bool is_never_null(Oid table, int attribute);

// The executor.
void init_range_table(EState* estate, Relation table, Bitmapset* written_columns);
void init_recheck_state(EPQState* recheck, EState* estate);
IndexScanDesc begin_index_scan(Relation table, Relation index, Snapshot snapshot, int key_count);

enum class IndexWork { None, All, Summarizing };
TM_Result update_tuple(Relation table, ItemPointer old_tid, TupleTableSlot* row, CommandId command, Snapshot snapshot,
                       IndexWork* index_work);
// Returns the deferrable indexes in which the row may conflict.
List* insert_index_entries(ResultRelInfo* table, TupleTableSlot* row, EState* estate, bool is_update, IndexWork work);

// Both return false if a trigger cancelled the change.
bool fire_before_update(EState* estate, EPQState* recheck, ResultRelInfo* table, ItemPointer tid, TupleTableSlot* row);
bool fire_before_delete(EState* estate, EPQState* recheck, ResultRelInfo* table, ItemPointer tid);

void truncate_tables(List* tables, List* table_ids, List* logged_ids, bool restart_identity);

}  // namespace streams::pg

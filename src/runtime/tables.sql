-- The configuration and the durable state. Streams names are stored in upper case; schemas and tables as they are.

CREATE TABLE streams_catalog.database_name (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    global_name text NOT NULL
);

CREATE TABLE streams_catalog.queue (
    queue_id serial PRIMARY KEY,
    -- Names the queue in routes, across databases.
    identity uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    owner regrole NOT NULL,
    name text NOT NULL,
    queue_table text NOT NULL,
    user_comment text,
    -- Set for the cloned queue of a split.
    parent_id int,
    enqueue_enabled boolean NOT NULL DEFAULT true,
    dequeue_enabled boolean NOT NULL DEFAULT true,
    -- NULL once the database has been prepared for an upgrade.
    home text DEFAULT streams_catalog.home(),
    place text NOT NULL DEFAULT streams_catalog.place(),
    UNIQUE (owner, name)
);

CREATE TABLE streams_catalog.rule_set (
    rule_set_id serial PRIMARY KEY,
    owner regrole NOT NULL,
    name text NOT NULL,
    is_generated boolean NOT NULL DEFAULT true,
    user_comment text,
    UNIQUE (name, owner)
);

-- A global rule has neither schema_name nor object_name; a schema rule has only the first.
CREATE TABLE streams_catalog.rule (
    rule_id serial PRIMARY KEY,
    owner regrole NOT NULL,
    name text NOT NULL,
    schema_name text,
    object_name text CHECK (object_name IS NULL OR schema_name IS NOT NULL),
    include_tagged_lcr boolean NOT NULL,
    source_database text,
    -- NULL for a rule that rule_adm made.
    rule_type text CHECK (rule_type IN ('DML', 'DDL')),
    -- Set for a subset rule, whose condition is over the table's columns.
    subsetting_operation text CHECK (subsetting_operation IN ('INSERT', 'UPDATE', 'DELETE')),
    -- As it was typed. The next five are what bind_condition made of it.
    condition text,
    bound_condition text,
    condition_columns text[],
    condition_types text[],
    condition_functions text[],
    unsteady_part text,
    -- Set once rule_adm has replaced all that streams_adm generated.
    original_condition text,
    -- Qualified and quoted. A name survives pg_dump and replacing the function.
    transform_function text,
    user_comment text,
    UNIQUE (name, owner)
);

CREATE TABLE streams_catalog.rule_set_rule (
    rule_set_id int REFERENCES streams_catalog.rule_set ON DELETE CASCADE,
    rule_id int REFERENCES streams_catalog.rule ON DELETE CASCADE,
    user_comment text,
    PRIMARY KEY (rule_set_id, rule_id)
);
CREATE INDEX ON streams_catalog.rule_set_rule (rule_id);

-- What captures, propagations and applies have in common.
CREATE TABLE streams_catalog.process (
    process_id serial PRIMARY KEY,
    streams_type text NOT NULL CHECK (streams_type IN ('CAPTURE', 'PROPAGATION', 'APPLY', 'INSTANTIATION')),
    name text NOT NULL,
    queue_id int NOT NULL REFERENCES streams_catalog.queue,
    rule_set_id int REFERENCES streams_catalog.rule_set,
    negative_rule_set_id int REFERENCES streams_catalog.rule_set,
    run_as regrole NOT NULL,
    status text NOT NULL CHECK (status IN ('ENABLED', 'DISABLED', 'ABORTED')),
    status_change_time timestamptz NOT NULL DEFAULT pg_catalog.now(),
    -- Failures in a row, and the last one. A success or a start clears them all.
    failures int NOT NULL DEFAULT 0,
    retry_time timestamptz,
    error_date timestamptz,
    error_number int,
    sqlstate text,
    error_message text,
    -- The queue's owner, or the grantee of the queue who made the process.
    owner regrole NOT NULL DEFAULT streams_catalog.caller(),
    UNIQUE (streams_type, name)
);

CREATE TABLE streams_catalog.capture (
    process_id int PRIMARY KEY REFERENCES streams_catalog.process ON DELETE CASCADE,
    stream_id uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    source_database text NOT NULL,
    -- Set for the cloned capture of a split.
    parent_id int,
    -- NULL until the capture's worker has made the slot. start_scn is then set too, unless the user chose it.
    first_scn pg_lsn,
    start_scn pg_lsn,
    -- Set if the capture's slot is to be a copy of this one.
    source_slot text,
    -- True from a capture's creation at a build until it is first started.
    backdates_rules boolean NOT NULL DEFAULT false,
    -- The last upgrade: nothing was written from the first SCN until the new slot was made at the second.
    drained_scn pg_lsn,
    resumed_scn pg_lsn,
    -- How long acknowledged WAL is kept.
    retention interval NOT NULL DEFAULT '0',
    -- True only inside a transaction that changes the rules.
    rules_changed boolean NOT NULL DEFAULT true,
    -- Transactions that were open when the rules last changed, and so may be judged by the older ones.
    older_transactions xid[] NOT NULL DEFAULT '{}'
);

-- Every rule that a capture has had, as a row of effective_rule, and the WAL for which it holds.
CREATE TABLE streams_catalog.capture_rule (
    process_id int NOT NULL REFERENCES streams_catalog.capture ON DELETE CASCADE,
    rule_id int NOT NULL,
    rule jsonb NOT NULL,
    valid_from pg_lsn NOT NULL,
    valid_until pg_lsn,
    -- The end of WAL when the rule was fixed after a failure. For older changes, its functions are read from the
    -- current catalog.
    mended_at pg_lsn
);
CREATE INDEX ON streams_catalog.capture_rule (process_id, rule_id);

-- When propagations may send. Queue-to-dblink propagations from one queue over one link share a job.
CREATE TABLE streams_catalog.job (
    job_id serial PRIMARY KEY,
    -- Who last set the schedule. next_time is evaluated as this role, in the time zone that it had.
    owner regrole NOT NULL,
    time_zone text NOT NULL,
    start_time timestamptz NOT NULL,
    -- In seconds. NULL is an endless window.
    duration numeric,
    next_time text,
    latency numeric NOT NULL,
    -- BROKEN is disabled by failures.
    state text NOT NULL DEFAULT 'ENABLED' CHECK (state IN ('ENABLED', 'DISABLED', 'BROKEN')),
    -- The present or coming window; NULL once the last is over.
    window_start timestamptz,
    last_window_start timestamptz,
    last_window_end timestamptz,
    finished_windows bigint NOT NULL DEFAULT 0
);

CREATE TABLE streams_catalog.propagation (
    process_id int PRIMARY KEY REFERENCES streams_catalog.process ON DELETE CASCADE,
    -- Either a link or a queue of this database.
    link_name text,
    local_queue_id int REFERENCES streams_catalog.queue CHECK ((link_name IS NULL) <> (local_queue_id IS NULL)),
    -- The owner as it was typed, without quotes; NULL means the link's user.
    destination_queue_owner text,
    destination_queue_name text NOT NULL,
    queue_to_queue boolean NOT NULL,
    -- Learnt from the destination at each connection.
    destination_identity uuid,
    destination_database text,
    -- NULL while it is unscheduled.
    job_id int REFERENCES streams_catalog.job ON DELETE SET NULL,
    -- Counters in shared memory that began at another time are void.
    statistics_since timestamptz
);

CREATE TABLE streams_catalog.apply (
    process_id int PRIMARY KEY REFERENCES streams_catalog.process ON DELETE CASCADE,
    -- NULL until the first stream arrives.
    source_database text,
    tag bytea DEFAULT '\x00' CHECK (pg_catalog.length(tag) BETWEEN 1 AND 2000),
    -- Never set: a precommit handler is a row of streams_catalog.handler. Dumps of release 1.0 name these two columns,
    -- and could not be restored without them.
    precommit_schema text,
    precommit_name text CHECK ((precommit_name IS NULL) = (precommit_schema IS NULL))
);

-- One capture's changes as they reach one queue by one route.
CREATE TABLE streams_catalog.lane (
    lane_id serial PRIMARY KEY,
    -- Names the lane in shared memory, where one from a dropped installation may linger.
    incarnation bigint NOT NULL DEFAULT pg_catalog.uuid_hash_extended(pg_catalog.gen_random_uuid(), 0),
    queue_id int NOT NULL REFERENCES streams_catalog.queue ON DELETE CASCADE,
    stream_id uuid NOT NULL,
    -- The queues that the changes passed before this one.
    route uuid[] NOT NULL,
    -- Set when the capture is here and writes to this queue.
    capture_id int UNIQUE REFERENCES streams_catalog.capture ON DELETE CASCADE,
    source_database text NOT NULL,
    system_id bigint NOT NULL,
    -- Those that the source had before its upgrades.
    former_system_ids bigint[] NOT NULL DEFAULT '{}',
    timeline bigint NOT NULL,
    sender regrole NOT NULL,
    -- Where a subscriber begins while the lane has no other, and the start_scn that it is given.
    floor_scn pg_lsn NOT NULL,
    floor_start_scn pg_lsn NOT NULL,
    -- What the last sender said of itself. It is only shown.
    origin jsonb,
    UNIQUE (queue_id, stream_id, route)
);

-- How far a propagation or an apply has come in a lane. An apply updates its row with the data.
CREATE TABLE streams_catalog.subscription (
    lane_id int REFERENCES streams_catalog.lane ON DELETE CASCADE,
    process_id int REFERENCES streams_catalog.process ON DELETE CASCADE,
    -- The subscriber never got what committed up to here.
    start_scn pg_lsn NOT NULL,
    scn pg_lsn NOT NULL,
    -- When the source committed the newest transaction taken, and when scn last moved.
    commit_time timestamptz,
    update_time timestamptz,
    PRIMARY KEY (lane_id, process_id)
) WITH (fillfactor = 10);

-- The queue table: received batches that had to wait.
CREATE TABLE streams_catalog.stored_batch (
    lane_id int REFERENCES streams_catalog.lane ON DELETE CASCADE,
    log_offset bigint,
    end_scn pg_lsn NOT NULL,
    -- Every transaction up to here is complete in this row or an earlier one.
    boundary_scn pg_lsn NOT NULL,
    batch bytea NOT NULL,
    messages int NOT NULL DEFAULT 0,
    stored_time timestamptz NOT NULL DEFAULT pg_catalog.now(),
    PRIMARY KEY (lane_id, log_offset)
);
ALTER TABLE streams_catalog.stored_batch ALTER batch SET STORAGE EXTERNAL;

-- Global, schema and table instantiation SCNs, told apart as rules are. The names are the source's.
CREATE TABLE streams_catalog.instantiation (
    source_database text NOT NULL,
    schema_name text,
    object_name text CHECK (object_name IS NULL OR schema_name IS NOT NULL),
    scn pg_lsn NOT NULL,
    -- Whether a schema or global SCN also stands for the tables that have none of their own.
    is_recursive boolean NOT NULL DEFAULT false,
    -- When it was set by hand, which limits the starts of the source's server that it can belong to. NULL if it came
    -- with the stream.
    set_time timestamptz,
    UNIQUE NULLS NOT DISTINCT (source_database, schema_name, object_name)
);

-- The lane by which an apply gets each table. A second one would apply the table's changes twice.
CREATE TABLE streams_catalog.table_route (
    process_id int REFERENCES streams_catalog.apply ON DELETE CASCADE,
    schema_name text,
    object_name text,
    lane_id int NOT NULL REFERENCES streams_catalog.lane ON DELETE CASCADE,
    PRIMARY KEY (process_id, schema_name, object_name)
);

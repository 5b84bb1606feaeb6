-- Under commit_serialization DEPENDENT_TRANSACTIONS: the transactions that committed after "follows" and up to end_scn
-- are applied, although the subscription's position has yet to reach them.
CREATE TABLE streams_catalog.early_commit (
    lane_id int,
    process_id int,
    follows pg_lsn NOT NULL,
    end_scn pg_lsn,
    PRIMARY KEY (lane_id, process_id, end_scn),
    FOREIGN KEY (lane_id, process_id) REFERENCES streams_catalog.subscription ON UPDATE CASCADE ON DELETE CASCADE
);

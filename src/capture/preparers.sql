-- A capture's parallelism: how many processes share its transactions.

-- After a preparer has failed, the capture runs without any up to the transaction that it was waiting for.
CREATE TABLE streams_catalog.lone_stretch (
    process_id int PRIMARY KEY REFERENCES streams_catalog.capture ON DELETE CASCADE,
    end_scn pg_lsn NOT NULL
);

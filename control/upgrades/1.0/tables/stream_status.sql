ALTER TYPE streams_catalog.reader_report ADD ATTRIBUTE status_of_tables text,
    ADD ATTRIBUTE retry_time timestamptz, ADD ATTRIBUTE blocking_pid int;

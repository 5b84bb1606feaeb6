ALTER TYPE streams_catalog.reader_report ADD ATTRIBUTE status_of_tables text;

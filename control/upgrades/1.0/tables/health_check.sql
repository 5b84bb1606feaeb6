ALTER TYPE streams_catalog.sequence_course ADD ATTRIBUTE start numeric;

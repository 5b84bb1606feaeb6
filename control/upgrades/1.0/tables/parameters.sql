-- A view takes its place.
ALTER TABLE streams_catalog.parameter_definition SET SCHEMA streams_upgrade;

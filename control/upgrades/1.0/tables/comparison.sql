ALTER TYPE streams_catalog.side ADD ATTRIBUTE code_settings jsonb, ADD ATTRIBUTE plans_need_path boolean;

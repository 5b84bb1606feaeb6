-- What the views share. In each view Oracle's columns come first, in its order; ours follow.

-- A view binds its functions and operators now, and others may be able to create objects in the extension's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Each process, with names in place of references.
CREATE VIEW streams_catalog.named_process AS
SELECT p.*, streams_catalog.role_name(p.run_as) AS user_name,
       q.name AS queue_name, streams_catalog.role_name(q.owner) AS queue_owner,
       positive.name AS rule_set_name, streams_catalog.role_name(positive.owner) AS rule_set_owner,
       negative.name AS negative_rule_set_name, streams_catalog.role_name(negative.owner) AS negative_rule_set_owner
FROM streams_catalog.process p
JOIN streams_catalog.queue q ON q.queue_id = coalesce(
    (SELECT cloned_queue_id FROM streams_catalog.live_split s WHERE s.process_id = p.process_id), p.queue_id)
LEFT JOIN streams_catalog.rule_set positive ON positive.rule_set_id = p.rule_set_id
LEFT JOIN streams_catalog.rule_set negative ON negative.rule_set_id = p.negative_rule_set_id;

-- How far each propagation and apply has come, over all its lanes.
CREATE VIEW streams_catalog.progress AS
SELECT process_id, min(scn) AS low_scn, max(scn) AS high_scn,
       max(update_time) AS update_time, max(commit_time) AS commit_time
FROM streams_catalog.subscription
GROUP BY process_id;

-- Where each split propagation came from.
CREATE VIEW streams_catalog.split_origin AS
SELECT process_id, original_name AS original_propagation_name,
       streams_catalog.role_name(q.owner) AS original_source_queue_owner, q.name AS original_source_queue_name,
       auto_merge_threshold
FROM streams_catalog.live_split
JOIN streams_catalog.process USING (process_id)
JOIN streams_catalog.queue q USING (queue_id);

-- Receipts: exactly once, for what is written over a link and is no part of the stream.
--
-- A range of a copy, a definition or an executed error commits at the far end first, and then here. Its receipt
-- commits with it there, so that another try finds it done. The newest are known here too, and show a far end that was
-- set back.

-- These are lent to the far end.

CREATE FUNCTION streams_catalog.check_receipts(home text, subjects text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_lacking boolean := to_regnamespace(home) IS NULL;
BEGIN
    IF NOT is_lacking THEN
        EXECUTE format('SELECT NOT $1 <@ ARRAY(SELECT subject FROM %I.receipt WHERE subject = ANY ($1))', home)
        INTO is_lacking USING subjects;
    END IF;
    PERFORM streams_catalog.refuse_set_back(
        'the database was set back or replaced, and has lost what was written to it')
    WHERE is_lacking;
END
$$;

-- It waits for another connection that is committing the same.
CREATE FUNCTION streams_catalog.add_receipt(home text, subject text, note text, earlier text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    added bigint;
BEGIN
    PERFORM streams_catalog.check_receipts(home, earlier);
    EXECUTE format('INSERT INTO %I.receipt VALUES ($1, $2) ON CONFLICT DO NOTHING', home) USING subject, note;
    GET DIAGNOSTICS added = ROW_COUNT;
    IF added > 0 THEN
        RETURN NULL;
    END IF;
    -- That try's commit may not have reached a synchronous standby. This one waits for that only if it writes.
    EXECUTE format($sql$INSERT INTO %I.receipt VALUES ('', '')
                   ON CONFLICT (subject) DO UPDATE SET note = ''$sql$, home);
    EXECUTE format('SELECT note FROM %I.receipt WHERE subject = $1', home) INTO note USING subject;
    RETURN note;
END
$$;

-- Here.

-- As many as connections may have committed side by side.
CREATE FUNCTION streams_catalog.newest_receipts(apply_id int) RETURNS text[] STABLE LANGUAGE sql AS $$
    SELECT ARRAY(SELECT subject FROM streams_catalog.remote_receipt WHERE process_id = apply_id
                 ORDER BY receipt_id DESC LIMIT 64)
$$;

CREATE FUNCTION streams_catalog.remove_receipts(apply_id int, subjects text[]) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.write_target(
        apply_id,
        format('DELETE FROM %I.receipt WHERE subject = ANY ($1::text[])', streams_catalog.far_schema(apply_id)),
        subjects::text)
    WHERE streams_catalog.is_remote(apply_id);
    DELETE FROM streams_catalog.remote_receipt WHERE process_id = apply_id AND subject = ANY (subjects);
$$;

-- Call it before the work. Returns NULL if that is to be done, as it always is for an apply that has no link; else the
-- note of the try that did it.
CREATE FUNCTION streams_catalog.take_receipt(apply_id int, subject text, load_id int DEFAULT NULL, note text DEFAULT '')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    number bigint;
BEGIN
    IF NOT streams_catalog.is_remote(apply_id) THEN
        RETURN NULL;
    END IF;
    note := streams_catalog.write_target(
        apply_id, 'SELECT streams_catalog.add_receipt($1, $2, $3, $4::text[])', streams_catalog.far_schema(apply_id),
        subject, note, streams_catalog.newest_receipts(apply_id)::text);
    INSERT INTO streams_catalog.remote_receipt (process_id, subject, load_id) VALUES (apply_id, subject, load_id)
    RETURNING receipt_id INTO number;
    IF number % 256 = 0 THEN
        PERFORM streams_catalog.remove_receipts(apply_id, ARRAY(
            SELECT r.subject FROM streams_catalog.remote_receipt r
            WHERE process_id = apply_id AND receipt_id < (
                SELECT receipt_id FROM streams_catalog.remote_receipt WHERE process_id = apply_id
                ORDER BY 1 DESC OFFSET 256 LIMIT 1)
              AND NOT EXISTS (SELECT FROM streams_catalog.load l WHERE l.load_id = r.load_id AND state = 'LOADING')
            FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN note;
END
$$;

-- The IDs of the far end's transactions that have a receipt whose subject begins so.
CREATE FUNCTION streams_catalog.receipted_transactions(apply_id int, prefix text) RETURNS xid[] LANGUAGE sql AS $$
    SELECT streams_catalog.ask_target(
        apply_id,
        format($sql$SELECT ARRAY(SELECT xmin FROM %I.receipt WHERE subject >= $1 AND subject < $1 || '~')$sql$,
                         streams_catalog.far_schema(apply_id)), prefix)::xid[]
    WHERE streams_catalog.is_remote(apply_id)
$$;

-- The transitions on the path of every step. Each is one round trip and serves many sessions.

CREATE TYPE transition AS (
    session text COLLATE "C", epoch integer, from_seq integer, to_seq integer, fold_from integer,
    seen integer, only_if_quiet boolean, status text, progress boolean, lease text);
CREATE TYPE new_event AS (
    session text COLLATE "C", seq integer, type text, version smallint, data text);
CREATE TYPE taken_input AS (session text COLLATE "C", seq integer);
CREATE TYPE new_job AS (
    id text, session text COLLATE "C", device text COLLATE "C", lane text, label text, action bytea,
    shared boolean, detached boolean, foreground_seconds double precision,
    expires_in double precision);
CREATE TYPE spend AS (
    session text COLLATE "C", model text, attempts integer, steps integer, turns integer,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cache_write_tokens bigint,
    cost double precision, seconds double precision);
CREATE TYPE job_report AS (
    job text COLLATE "C", state text, delivery integer, nonce bytea, reason text, result text);

-- A session's row moves only under the epoch and from the position that its worker knows.
-- `lease` is 'keep', 'release', or 'yield' (release, with work left to do).
-- Returns a row for each session, then one for each connected device that was given work.
CREATE FUNCTION commit_transitions(
    transitions transition[], new_events new_event[], taken taken_input[], new_jobs new_job[],
    spends spend[]
) RETURNS TABLE (
    name text, gateway text, accepted boolean, held boolean, inbox_seq integer, runnable boolean)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    moved text[];
BEGIN
    PERFORM FROM sessions WHERE id = ANY (ARRAY(SELECT session FROM unnest(transitions)))
    ORDER BY id FOR NO KEY UPDATE;

    WITH updated AS (
        UPDATE sessions s SET
            seq = t.to_seq,
            fold_from = coalesce(t.fold_from, s.fold_from),
            status = t.status,
            updated_at = now(),
            strikes = CASE WHEN t.progress OR t.lease = 'release' THEN 0 ELSE s.strikes END,
            worker = CASE WHEN t.lease = 'keep' THEN s.worker END,
            runnable_at = CASE
                WHEN t.lease = 'yield' THEN now()
                WHEN s.inbox_seq > t.seen THEN s.runnable_at END
        FROM unnest(transitions) t
        WHERE s.id = t.session AND s.epoch = t.epoch AND s.seq = t.from_seq
            AND s.worker <> '' IS TRUE AND NOT (t.only_if_quiet AND s.inbox_seq > t.seen)
        RETURNING s.id)
    SELECT coalesce(array_agg(id), '{}') INTO moved FROM updated;

    INSERT INTO events (session, seq, type, version, data)
    SELECT session, seq, type, version, data::json FROM unnest(new_events)
    WHERE session = ANY (moved);

    IF cardinality(taken) > 0 THEN
        DELETE FROM inbox i USING unnest(taken) t
        WHERE i.session = t.session AND i.seq = t.seq AND array_position(moved, t.session) > 0;
    END IF;

    IF cardinality(spends) > 0 THEN
        INSERT INTO usage AS u
        SELECT p.session, (now() AT TIME ZONE 'UTC')::date, p.model, s.payer, p.attempts, p.steps,
            p.turns, p.input_tokens, p.output_tokens, p.cache_read_tokens, p.cache_write_tokens,
            p.cost, p.seconds
        FROM unnest(spends) p JOIN sessions s ON s.id = p.session
        WHERE p.session = ANY (moved)
        ON CONFLICT (session, day, model) DO UPDATE SET
            attempts = u.attempts + excluded.attempts,
            steps = u.steps + excluded.steps,
            turns = u.turns + excluded.turns,
            input_tokens = u.input_tokens + excluded.input_tokens,
            output_tokens = u.output_tokens + excluded.output_tokens,
            cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
            cache_write_tokens = u.cache_write_tokens + excluded.cache_write_tokens,
            cost = u.cost + excluded.cost,
            seconds = u.seconds + excluded.seconds;
    END IF;

    RETURN QUERY
    SELECT t.session::text, NULL::text, t.session = ANY (moved),
        s.epoch = t.epoch AND s.seq = t.from_seq AND s.worker IS NOT NULL, s.inbox_seq,
        s.runnable_at IS NOT NULL
    FROM unnest(transitions) t JOIN sessions s ON s.id = t.session;

    -- A job is born stopped after a cancel that its worker has not seen, or for a revoked device.
    IF cardinality(new_jobs) > 0 THEN
        RETURN QUERY
        WITH added AS (
            INSERT INTO jobs (id, device, session, lane, label, action, shared, detached,
                foreground_seconds, tainted, stop, expires_at, due_at)
            SELECT j.id, j.device, j.session, j.lane, j.label, j.action, j.shared, j.detached,
                j.foreground_seconds, s.tainted, CASE WHEN late THEN 'cancelled' END, expiry,
                CASE WHEN late THEN now() ELSE expiry END
            FROM unnest(new_jobs) WITH ORDINALITY j
            JOIN unnest(transitions) t ON t.session = j.session
            JOIN sessions s ON s.id = j.session,
            LATERAL (SELECT now() + make_interval(secs => j.expires_in) AS expiry,
                s.cancel_seq > t.seen OR (SELECT key FROM devices WHERE name = j.device) IS NULL
                AS late OFFSET 0) facts
            WHERE j.session = ANY (moved)
            ORDER BY j.ordinality RETURNING device)
        SELECT name::text, gateway::text, NULL::boolean, NULL::boolean, NULL::integer, NULL::boolean
        FROM devices WHERE name = ANY (ARRAY(SELECT device FROM added)) AND gateway <> '' IS TRUE;
    END IF;
END $$;

-- Every change to an existing job starts here, which keeps the order: sessions, devices, jobs.
CREATE FUNCTION lock_jobs(ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE id = ANY (ARRAY(SELECT session FROM jobs WHERE id = ANY (ids)))
    ORDER BY id FOR NO KEY UPDATE;
    PERFORM FROM devices WHERE name = ANY (ARRAY(SELECT device FROM jobs WHERE id = ANY (ids)))
    ORDER BY name FOR NO KEY UPDATE;
END $$;

-- Ends those of the locked jobs that are still open, and tells their sessions.
CREATE FUNCTION end_jobs(endings job_report[])
RETURNS TABLE (job text, session text, worker text, seq integer) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH ended AS (
        UPDATE jobs j SET state = e.state, result = e.result::json, ended_at = now(), due_at = NULL
        FROM unnest(endings) e WHERE j.id = e.job AND j.ended_at IS NULL
        RETURNING j.id, j.session, j.serial, j.state, e.result),
    numbered AS (
        SELECT *, row_number() OVER (PARTITION BY session ORDER BY serial DESC) AS from_last
        FROM ended),
    marked AS (
        UPDATE sessions s SET
            inbox_seq = s.inbox_seq + n.count, runnable_at = coalesce(s.runnable_at, now())
        FROM (SELECT session, count(*) FROM ended GROUP BY session) n WHERE s.id = n.session
        RETURNING s.id, s.inbox_seq, s.worker),
    placed AS (
        SELECT e.*, m.worker, (m.inbox_seq + 1 - e.from_last)::integer AS seq
        FROM numbered e LEFT JOIN marked m ON m.id = e.session),
    told AS (
        INSERT INTO inbox
        SELECT session, seq, 'job.ended',
            format('{"job":"%s","state":"%s","result":%s}', id, state, result)::json
        FROM placed WHERE seq IS NOT NULL)
    SELECT id::text, session::text, worker::text, seq FROM placed;
END $$;

-- Records what a device reports, which may only concern jobs that were sent to it.
CREATE FUNCTION record_reports(reporter text, reports job_report[])
RETURNS TABLE (job text, session text, worker text, seq integer) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    r job_report;
    endings job_report[];
BEGIN
    reports := ARRAY(
        SELECT e FROM unnest(reports) e
        WHERE (SELECT device = reporter AND delivery > 0 FROM jobs WHERE id = e.job));
    PERFORM lock_jobs(ARRAY(SELECT job FROM unnest(reports)));

    FOREACH r IN ARRAY reports LOOP
        IF r.state = 'running' THEN
            UPDATE jobs SET state = 'running', stop = nullif(stop, 'expired'),
                due_at = CASE WHEN NOT detached
                    THEN now() + make_interval(secs => foreground_seconds) END
            WHERE id = r.job AND (state = 'sent' OR state = 'running' AND stop = 'expired');
        ELSIF r.state IN ('queued', 'asking') THEN
            -- Not started. If a stop is on its way, the answer to that ends the job.
            UPDATE jobs SET state = r.state, ask_reason = r.reason,
                nonce = coalesce(r.nonce, nonce),
                signature = CASE WHEN r.state = 'queued' THEN signature END
            WHERE id = r.job AND state = 'sent' AND delivery = r.delivery AND stop IS NULL;
        ELSE
            -- It did start, so a device that says otherwise has lost its receipt.
            IF r.state = 'expired' AND (SELECT state FROM jobs WHERE id = r.job) = 'running' THEN
                r.state := 'unknown';
            END IF;
            endings := endings || r;
            CONTINUE;
        END IF;
        RETURN QUERY SELECT id::text, session::text, NULL::text, NULL::integer
        FROM jobs WHERE id = r.job;
    END LOOP;

    IF endings IS NOT NULL THEN
        RETURN QUERY SELECT * FROM end_jobs(endings);
    END IF;
END $$;

-- A job holds its lane until it is final, or both running and detached. Reads share it.
CREATE FUNCTION startable_jobs(target text, reads boolean, room bigint) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT j.id FROM jobs j
        WHERE j.device = target AND j.shared = reads AND j.state = 'queued'
            AND j.stop IS NULL AND j.expires_at > now()
            AND NOT EXISTS (
                SELECT FROM jobs h
                WHERE h.lane = j.lane AND h.device = j.device AND h.ended_at IS NULL
                    AND (h.serial < j.serial OR h.state <> 'queued')
                    AND NOT (h.state = 'running' AND h.detached) AND NOT (h.shared AND j.shared))
        ORDER BY j.serial LIMIT greatest(room, 0));
END $$;

-- Records reports, then fills the room that they made: an offer is committed as `sent` before
-- anyone can write it out. Returns the rows of `record_reports`, then the orders, which have a
-- `delivery`; or in their place one row of NULLs if the connection is superseded.
CREATE FUNCTION exchange_jobs(target text, connection integer, reports job_report[], capacity integer)
RETURNS TABLE (
    job text, session text, worker text, seq integer, stop text, delivery integer, action bytea,
    tainted boolean, nonce bytea, signature bytea, first_sent_us bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    writes bigint;
    reads bigint;
    untold text[];
BEGIN
    IF cardinality(reports) > 0 THEN
        RETURN QUERY SELECT r.*, NULL::text, NULL::integer, NULL::bytea, NULL::boolean, NULL::bytea,
            NULL::bytea, NULL::bigint
        FROM record_reports(target, reports) r;
    END IF;

    PERFORM FROM devices WHERE name = target AND epoch = connection FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NEXT;
        RETURN;
    END IF;

    SELECT count(*) FILTER (WHERE NOT shared), count(*) FILTER (WHERE shared),
        array_agg(id) FILTER (WHERE told_epoch IS DISTINCT FROM connection
            AND (stop IS NOT NULL OR capacity > 0 AND state = 'sent' AND expires_at > now()))
    INTO writes, reads, untold
    FROM jobs WHERE device = target AND state IN ('sent', 'running');

    untold := untold || startable_jobs(target, false, capacity - writes)
        || startable_jobs(target, true, 4 * capacity - reads);

    RETURN QUERY
    WITH told AS (
        UPDATE jobs SET
            state = CASE WHEN state = 'queued' THEN 'sent' ELSE state END,
            delivery = delivery + (stop IS NULL)::integer,
            told_epoch = connection,
            first_sent_at = coalesce(first_sent_at, now())
        WHERE id = ANY (untold) RETURNING *)
    SELECT id::text, session::text, NULL::text, NULL::integer, stop, delivery,
        CASE WHEN stop IS NULL THEN action END, tainted, nonce, signature,
        (extract(epoch FROM first_sent_at) * 1000000)::bigint
    FROM told ORDER BY serial;
END $$;

-- These only ever look rows up by key. Left alone, the planner would keep the sequential scans
-- that it chose while the tables were still empty. (For the same reason they say `<> '' IS TRUE`
-- where IS NOT NULL would tempt it to scan a whole partial index.)
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['commit_transitions', 'lock_jobs', 'end_jobs', 'record_reports',
        'exchange_jobs']
    LOOP
        EXECUTE format('ALTER FUNCTION %I SET plan_cache_mode = force_generic_plan SET jit = off '
            'SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off '
            'SET enable_mergejoin = off', name);
    END LOOP;
END $$;

-- Anything a person, model or device wrote is `json` or `bytea`: `text` and `jsonb` refuse NUL.

CREATE TABLE replicas (
    id text COLLATE "C" PRIMARY KEY,
    roles text[] NOT NULL,
    version text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    healthy_since timestamptz NOT NULL DEFAULT now(),  -- since when it has renewed without a gap
    renewed_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL
);

CREATE TABLE sessions (
    id text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    spec json NOT NULL,
    pool text NOT NULL,  -- who claims it: 'worker', or a process of its own
    parent text COLLATE "C" CHECK (parent < id),
    awaited boolean NOT NULL DEFAULT false,  -- a call of the parent's waits for it
    payer text COLLATE "C" NOT NULL,  -- the session whose budget it spends
    tainted boolean NOT NULL,
    status text NOT NULL DEFAULT 'idle',
    paused text,  -- the reason
    seq integer NOT NULL DEFAULT 0,  -- of the last event
    fold_from integer NOT NULL DEFAULT 1,
    inbox_seq integer NOT NULL DEFAULT 0,  -- of the last input
    cancel_seq integer NOT NULL DEFAULT 0,  -- of the last input that was a cancel
    runnable_at timestamptz,
    worker text COLLATE "C",
    epoch integer NOT NULL DEFAULT 0,
    strikes smallint NOT NULL DEFAULT 0  -- workers that died on it since it last made progress
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX sessions_runnable ON sessions (pool, (strikes >= 2), runnable_at)
    WHERE runnable_at IS NOT NULL AND worker IS NULL AND paused IS NULL;
CREATE INDEX sessions_held ON sessions (worker) WHERE worker IS NOT NULL;
CREATE INDEX sessions_children ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX sessions_paused ON sessions (id) WHERE paused IS NOT NULL;

-- Rows are only ever added, under the session's lock, so no foreign key is paid for.
CREATE TABLE events (
    time timestamptz NOT NULL DEFAULT now(),
    seq integer NOT NULL CHECK (seq > 0),
    version smallint NOT NULL,
    session text COLLATE "C" NOT NULL,
    type text NOT NULL,
    data json NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the log is append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE ON events EXECUTE FUNCTION refuse_change();

CREATE TABLE inbox (
    session text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    type text NOT NULL,
    data json NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE usage (
    session text COLLATE "C" NOT NULL,
    day date NOT NULL,
    model text COLLATE "C" NOT NULL,
    payer text COLLATE "C" NOT NULL,
    attempts integer NOT NULL,
    steps integer NOT NULL,
    turns integer NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cost double precision NOT NULL,
    seconds double precision NOT NULL,
    PRIMARY KEY (session, day, model)
) WITH (fillfactor = 80);
CREATE INDEX usage_payer ON usage (payer);
CREATE INDEX usage_day ON usage (day);

CREATE TABLE devices (
    name text COLLATE "C" PRIMARY KEY,
    key text UNIQUE,  -- the fingerprint of its public key; NULL once revoked
    paired_at timestamptz NOT NULL DEFAULT now(),
    description json NOT NULL,
    store text,  -- its receipt store
    gateway text COLLATE "C",  -- it is online while this replica's lease is
    epoch integer NOT NULL DEFAULT 0,
    last_seen timestamptz
) WITH (fillfactor = 70);
CREATE INDEX devices_connected ON devices (gateway) WHERE gateway IS NOT NULL;

CREATE TABLE pairings (
    key text PRIMARY KEY,  -- the fingerprint of the token's key
    name text NOT NULL,
    expires_at timestamptz NOT NULL,
    used_by text  -- the fingerprint of the device's key
);

CREATE TABLE jobs (
    id text COLLATE "C" PRIMARY KEY,
    serial bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    device text COLLATE "C" NOT NULL,
    session text COLLATE "C",
    lane text COLLATE "C",
    label text NOT NULL,
    action bytea NOT NULL,
    shared boolean NOT NULL,  -- it only reads
    detached boolean NOT NULL,
    foreground_seconds double precision,
    tainted boolean NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN (
        'queued', 'sent', 'asking', 'running', 'done', 'cancelled', 'expired', 'denied', 'unknown')),
    stop text CHECK (stop IN ('cancelled', 'expired')),  -- requested, not yet answered
    delivery integer NOT NULL DEFAULT 0,
    told_epoch integer,  -- the connection on which its offer or stop was last sent
    nonce bytea,
    ask_reason text,
    signature bytea,  -- set once approved; empty if unsigned
    result json,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    due_at timestamptz,  -- its expiry until it starts, then its foreground limit
    first_sent_at timestamptz,
    ended_at timestamptz,
    CHECK ((ended_at IS NULL) = (state IN ('queued', 'sent', 'asking', 'running')))
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX jobs_queued ON jobs (device, shared, serial) WHERE state = 'queued';
CREATE INDEX jobs_out ON jobs (device) WHERE state IN ('sent', 'running');
CREATE INDEX jobs_asking ON jobs (device) WHERE state = 'asking';
CREATE INDEX jobs_lane ON jobs (lane, device, serial) WHERE ended_at IS NULL AND lane IS NOT NULL;
CREATE INDEX jobs_session ON jobs (session) WHERE ended_at IS NULL AND session IS NOT NULL;
CREATE INDEX jobs_due ON jobs (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE due (
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    data json NOT NULL,
    claim text,
    claimed_until timestamptz,
    again boolean NOT NULL DEFAULT false,  -- it was set anew while claimed
    PRIMARY KEY (kind, key)
);
CREATE INDEX due_at ON due (at);

CREATE TABLE idempotency (
    key bytea PRIMARY KEY,  -- a hash of the caller, the route and the header
    request bytea NOT NULL,  -- a hash of the body
    answer bytea,  -- encrypted, as it may hold a token
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX idempotency_age ON idempotency (created_at);

CREATE TABLE secrets (
    name text PRIMARY KEY,
    value bytea NOT NULL  -- encrypted under the deployment's secret key
);

CREATE TABLE tokens (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL UNIQUE,
    hash bytea NOT NULL UNIQUE,
    scopes text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

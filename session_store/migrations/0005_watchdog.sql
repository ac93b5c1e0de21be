-- Finds the sessions that are calling models, and how the latest calls went, however many wait.
CREATE INDEX events_attempts ON events (time) INCLUDE (session)
    WHERE type IN ('assistant.message', 'attempt.failed');

CREATE TABLE incidents (
    id text COLLATE "C" PRIMARY KEY,
    topic text NOT NULL,  -- the check that found it
    subject text NOT NULL,
    detail text NOT NULL,
    fix text NOT NULL,
    opened_at timestamptz NOT NULL,
    cleared_at timestamptz,
    untold text[] NOT NULL,  -- the alerts still to send, in order: 'opened', 'cleared'
    telling_until timestamptz,  -- a watchdog has claimed the first of them
    restarts integer NOT NULL DEFAULT 0,
    restarted_at timestamptz
);
CREATE UNIQUE INDEX incidents_open ON incidents (topic, subject) WHERE cleared_at IS NULL;
CREATE INDEX incidents_untold ON incidents (id) WHERE untold <> '{}';
CREATE INDEX incidents_restarted ON incidents (restarted_at) WHERE restarted_at IS NOT NULL;

CREATE TABLE reviews (
    id text COLLATE "C" PRIMARY KEY,  -- the session in which a model judges
    session text COLLATE "C" NOT NULL,  -- the suspect
    number integer NOT NULL,  -- among the suspect's reviews
    seq integer NOT NULL,  -- how far its log had got
    worked double precision NOT NULL,  -- its seconds in model calls and jobs by then
    reason text NOT NULL,
    verdict text CHECK (verdict IN ('leave', 'steer', 'cancel', 'escalate')),
    text text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (session, number)
);
CREATE INDEX reviews_age ON reviews (created_at);
CREATE INDEX reviews_open ON reviews (session) WHERE verdict IS NULL;

-- Changes to a Router's rules and notes that wait for the owner's word.
CREATE TABLE proposals (
    id text COLLATE "C" PRIMARY KEY,
    session text COLLATE "C" NOT NULL,  -- the conversation that it came from
    router text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    before json,
    after json,
    created_at timestamptz NOT NULL DEFAULT now()
);

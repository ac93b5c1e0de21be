-- A `seq` is the number under which something went into a session's inbox: it is unread for as
-- long as that input is there. `folded` is text made ready for searching.

CREATE TABLE routers (
    name text COLLATE "C" PRIMARY KEY,
    session text COLLATE "C" NOT NULL UNIQUE,
    strangers boolean NOT NULL,
    told bigint NOT NULL DEFAULT 0  -- the serial of the last direct trigger that it has heard of
);

CREATE TABLE threads (
    id text COLLATE "C" PRIMARY KEY,
    channel text NOT NULL,
    place text COLLATE "C" NOT NULL,  -- its conversation, or else itself
    name json NOT NULL,
    address json NOT NULL
);

CREATE TABLE triggers (
    id text COLLATE "C" PRIMARY KEY,
    serial bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    key text COLLATE "C" NOT NULL UNIQUE,
    channel text NOT NULL,
    thread text COLLATE "C" NOT NULL,
    place text COLLATE "C" NOT NULL,
    trusted boolean NOT NULL,
    router text COLLATE "C",
    route text NOT NULL CHECK (route IN ('router', 'direct', 'dropped')),
    outcome text,  -- what its Router made of it
    why text NOT NULL,
    rule text,
    observe boolean NOT NULL,
    seq integer,
    tries smallint NOT NULL DEFAULT 0,
    event json NOT NULL,
    preview text NOT NULL,
    folded text NOT NULL
);
CREATE INDEX triggers_thread ON triggers (thread, serial);
CREATE INDEX triggers_place ON triggers (place, serial);
CREATE INDEX triggers_undecided ON triggers (router, thread)
    WHERE route = 'router' AND outcome IS NULL;
CREATE INDEX triggers_direct ON triggers (router, serial) WHERE route = 'direct';

CREATE TABLE tasks (
    id text COLLATE "C" PRIMARY KEY,
    serial bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    router text COLLATE "C" NOT NULL REFERENCES routers,
    session text COLLATE "C" NOT NULL UNIQUE,
    trigger text COLLATE "C" NOT NULL,
    thread text COLLATE "C" NOT NULL,
    title text NOT NULL,
    brief json NOT NULL,
    silent boolean NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN (
        'queued', 'running', 'blocked', 'done', 'failed', 'dropped', 'stopped')),
    waits text,  -- why a running task takes no slot
    repository text,  -- where its worktree hangs from, if it has one
    setup text COLLATE "C",  -- the job that is still making that worktree
    folded text NOT NULL,
    CHECK ((ended_at IS NULL) = (state IN ('queued', 'running', 'blocked')))
);
CREATE INDEX tasks_live ON tasks (router, serial) WHERE ended_at IS NULL;
CREATE INDEX tasks_trigger ON tasks (trigger);

CREATE TABLE subscriptions (
    thread text COLLATE "C" NOT NULL,
    task text COLLATE "C" NOT NULL REFERENCES tasks,
    active boolean NOT NULL DEFAULT true,
    since timestamptz NOT NULL,  -- the task may read the thread from here on
    PRIMARY KEY (thread, task)
);
CREATE INDEX subscriptions_task ON subscriptions (task);

CREATE TABLE deliveries (
    task text COLLATE "C" NOT NULL,
    trigger text COLLATE "C" NOT NULL,
    seq integer,  -- NULL while the task is queued; 0 if it came with the brief
    PRIMARY KEY (task, trigger)
);
CREATE INDEX deliveries_trigger ON deliveries (trigger);

CREATE TABLE reports (
    serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    task text COLLATE "C" NOT NULL REFERENCES tasks,
    router text COLLATE "C" NOT NULL,
    content json NOT NULL,
    folded text NOT NULL,
    seq integer,
    owed boolean NOT NULL,  -- someone waits to hear of it
    told text[] NOT NULL DEFAULT '{}',  -- the threads on which a reply has answered it
    settled boolean NOT NULL DEFAULT false  -- its caveats need no more carrying
);
CREATE INDEX reports_task ON reports (task, serial);
CREATE INDEX reports_owed ON reports (router) WHERE owed;

CREATE TABLE replies (
    id text COLLATE "C" PRIMARY KEY,
    serial bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    thread text COLLATE "C" NOT NULL,
    place text COLLATE "C" NOT NULL,
    channel text NOT NULL,
    router text COLLATE "C",
    author text NOT NULL,
    text json NOT NULL,
    preview text NOT NULL,
    state text NOT NULL CHECK (state IN ('waiting', 'sending', 'sent', 'failed', 'unknown')),
    tries integer NOT NULL DEFAULT 0,
    not_before timestamptz NOT NULL DEFAULT now(),
    holds_channel boolean NOT NULL DEFAULT false,  -- no other reply may go before then either
    error text
);
CREATE INDEX replies_thread ON replies (thread, serial);
CREATE INDEX replies_place ON replies (place, serial);
CREATE INDEX replies_open ON replies (channel, thread, serial)
    WHERE state IN ('waiting', 'sending');
CREATE INDEX replies_lost ON replies (created_at) WHERE state IN ('failed', 'unknown');

CREATE TABLE sending_troubles (
    channel text PRIMARY KEY,
    error text NOT NULL,
    since timestamptz NOT NULL DEFAULT now()
);

-- What a person has been told that a task waits for.
CREATE TABLE notices (
    task text COLLATE "C" NOT NULL,
    about text COLLATE "C" NOT NULL,  -- an approval's id, or a device
    PRIMARY KEY (task, about)
);

CREATE TABLE memory (
    router text COLLATE "C" NOT NULL REFERENCES routers,
    kind text NOT NULL CHECK (kind IN ('rule', 'note')),
    name text COLLATE "C" NOT NULL,
    entry json NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (router, kind, name)
);

CREATE TABLE memory_changes (
    id text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    router text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    author text NOT NULL,
    before json,
    after json
);

CREATE TABLE schedules (
    id text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    router text COLLATE "C" NOT NULL REFERENCES routers,
    task text COLLATE "C",  -- it is this task's timer
    plan json NOT NULL,
    next_at timestamptz,  -- NULL if it waits for a device
    last_at timestamptz,
    paused boolean NOT NULL DEFAULT false
);
CREATE INDEX schedules_task ON schedules (task) WHERE task IS NOT NULL;

-- A row begins as a link, and becomes a browser's sign-in when the link is opened.
CREATE TABLE sign_ins (
    hash bytea PRIMARY KEY,  -- of the link's code, and then of the browser's secrets
    opened boolean NOT NULL DEFAULT false,
    authority bytea NOT NULL,  -- the hash of the token that made the link, encrypted
    expires_at timestamptz NOT NULL
);

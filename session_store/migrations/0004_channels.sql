-- One row for each poller or long connection of a channel.
CREATE TABLE sources (
    channel text NOT NULL,
    name text NOT NULL,
    place json NOT NULL DEFAULT '{}',
    fault text,
    PRIMARY KEY (channel, name)
);

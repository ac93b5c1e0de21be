-- What an autoscaler asks. It is public: scalers outside Longarm query it by name.
CREATE VIEW worker_queue AS
SELECT count(*) AS queued,
    (SELECT count(*) FROM sessions WHERE worker IS NOT NULL) AS running,
    coalesce(extract(epoch FROM now() - min(runnable_at)), 0)::double precision AS oldest_seconds
FROM sessions
WHERE pool = 'worker' AND runnable_at IS NOT NULL AND worker IS NULL AND paused IS NULL;

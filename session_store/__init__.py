"""The durable state of Longarm: event types, migrations, every SQL statement, and the bus."""

"""Everything on one machine: the programs Longarm needs, its database and its own device."""

"""The role that holds the devices' streams, and the authority that certifies both ends."""

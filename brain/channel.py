"""What a channel is."""


class Channel:
    name: str

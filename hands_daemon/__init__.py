"""The daemon that performs jobs on a device. It knows no session, database or model."""

VERSION = "0.1.0"

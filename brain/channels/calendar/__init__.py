"""Calendars: reminders from ICS files and URLs."""

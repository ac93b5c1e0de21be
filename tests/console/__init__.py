"""The console, in Chromium. A package, so that its fixtures end with its tests."""

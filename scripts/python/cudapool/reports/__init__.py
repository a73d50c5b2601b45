"""The JSON report as types: reading it, and naming what is in it."""

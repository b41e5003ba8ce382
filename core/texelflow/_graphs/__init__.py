"""Schedules, interprets and replays a model's graph, in no file format's terms."""

"""What is said and shown: speech, captions and entities, at ingest or later."""

"""What enrichers and search know of speech, sounds, texts and entities."""

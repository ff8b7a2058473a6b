"""The key `chat` of a `tokens` column: render messages with a chat template, and build the loss mask."""

"""The container ArrayRecord: chunks of records, each compressed on its own, and an index at the end."""

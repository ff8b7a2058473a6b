"""Folders that other tools wrote: which files hold rows, and which split each file belongs to."""

"""The reports of `tfr inspect`, `diff`, `cat` and `verify`."""

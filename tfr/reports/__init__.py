"""What `tfr inspect`, `diff`, `cat` and `verify` say of a dataset."""

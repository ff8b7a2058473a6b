"""Add files to a dataset in place, where the rest of `output` replaces it.

An append's files have names of their own, so it needs no claim, and its one decisive step is to replace the
manifest. Append N can succeed only while the manifest counts N - 1. So once the manifest counts N, an
unlisted file with a number up to N is a leftover that nothing will ever list.
"""

"""The TFRecord container: framed records, one after another, in a plain, gzip or zlib file."""

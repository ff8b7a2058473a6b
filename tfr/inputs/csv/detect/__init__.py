"""Work out how a file is written: line ends, delimiter, quoting, header and decimal mark."""

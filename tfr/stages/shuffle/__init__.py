"""Put rows into their splits and their final order, through spill files."""

from tfr.cli.main import run

run()

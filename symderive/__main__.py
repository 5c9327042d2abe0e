from symderive.cli import run

run()

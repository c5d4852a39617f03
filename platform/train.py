"""`python -m platform.train` is `gazecast train`."""

from gazecast.cli import run_command

if __name__ == "__main__":
    run_command("train")

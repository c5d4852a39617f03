"""`python -m tasks.cues` is `gazecast cues`."""

from gazecast.cli import run_command

if __name__ == "__main__":
    run_command("cues")

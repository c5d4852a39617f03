"""`python -m tasks.activity` is `gazecast activity`."""

from gazecast.cli import run_command

if __name__ == "__main__":
    run_command("activity")

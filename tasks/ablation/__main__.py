"""`python -m tasks.ablation` is `gazecast ablation`."""

from gazecast.cli import run_command

if __name__ == "__main__":
    run_command("ablation")

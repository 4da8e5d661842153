"""The command line and the figure files that all examples share."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser with `--quick` and `--output`, to which an example adds its own options."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="run at a tiny size")
    parser.add_argument(
        "--output", type=Path, default=Path("output"), help="the folder for figures"
    )
    return parser


def save(figure: Figure, path: Path) -> None:
    """Writes the figure, and says where."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    plt.close(figure)
    print(f"Saved {path}")

"""`python -m lyapunov verify proof.json`."""

import argparse
import sys

from .proofs.certifying import load


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m lyapunov")
    commands = parser.add_subparsers(dest="command", required=True)
    verify = commands.add_parser("verify", help="check a saved proof in exact arithmetic; exit with 0 if it holds")
    verify.add_argument("file")
    try:
        print(load(parser.parse_args().file))
    except (ValueError, OSError) as error:
        print(f"rejected: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Stage cases in a real control plane, and record each as a snapshot in `cases/recorded`."""

import argparse

from tests.cli.program import run
from tests.lab import Lab
from tests.scheduler.judge import STAGED, load, recording_of
from tests.scheduler.staging import staged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=STAGED, help="their names; by default, all")
    names = parser.parse_args().cases
    with Lab() as lab:
        for name in names:
            with staged(lab, load(name)):
                recording_of(name).write_text(run("snapshot", env=lab.env).ok())


if __name__ == "__main__":
    main()

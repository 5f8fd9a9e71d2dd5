"""Keep a lab up for work by hand: `python -m tests.lab`."""

import argparse
import contextlib
import signal

from tests.lab import DEFAULT_VERSION, Lab

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kubernetes", default=DEFAULT_VERSION, help="a release on conda-forge")
with contextlib.suppress(KeyboardInterrupt), Lab(parser.parse_args().kubernetes) as lab:
    print(f"export KUBECONFIG={lab.kubeconfig} PATH={lab.bin}:$PATH", flush=True)
    signal.pause()

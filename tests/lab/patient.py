"""`whypending`, with more time for what it otherwise leaves out of an answer when that is late.

Without this, on a slow machine a thread lacks its button or its commit, and a test fails.
"""

import importlib

from tests.lab.forks import entry_point

DEADLINES = {
    "bot.actions.rollback.service": "_OFFER_SECONDS",
    "bot.actions.pulls.drafting": "_SECONDS",
    "bot.gitops.commits.attribution": "_SECONDS",
}

for path, name in DEADLINES.items():
    module = importlib.import_module(path)
    setattr(module, name, 10 * getattr(module, name))

if __name__ == "__main__":
    entry_point()()

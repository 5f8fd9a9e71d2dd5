"""Imported only by the process that `forks` copies."""

import gc
import importlib
import pkgutil

import bot
from tests.lab.forks import entry_point

gc.disable()
for module in pkgutil.walk_packages(bot.__path__, "bot."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
entry_point()
# Or each fork's first collection would copy all the pages that it shares.
gc.freeze()
gc.enable()

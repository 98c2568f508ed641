"""Django discovers this module, and it loads the job types of its neighbours."""

import pkgutil
from importlib import import_module
from pathlib import Path

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    import_module(f"{__package__}.{module.name}")

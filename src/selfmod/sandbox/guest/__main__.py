"""Start the fork parent. The host runs this file by its path, so that nothing else of selfmod is loaded."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("selfmod_guest", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("selfmod_guest.forks").main(sys.argv[1], sys.argv[2:])

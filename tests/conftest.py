import importlib.util
import os

os.environ["MPLBACKEND"] = "agg"

collect_ignore = [] if importlib.util.find_spec("torch") else ["with_torch"]


def pytest_terminal_summary(terminalreporter):
    if collect_ignore:
        terminalreporter.write_line("Skipped tests/with_torch, which needs PyTorch.")

import os


def pytest_configure(config):
    """All workers and subprocesses share one cache of compiled steps, which is not the user's."""
    os.environ["ZOO_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "compiled")

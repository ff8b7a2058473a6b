"""Where the benchmarks keep their files, and the variables that keep them off the network."""

import os
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
PROGRAMS = PROJECT / "benchmarks" / "programs"
WORK = PROJECT / "benchmarks" / ".work"


def stay_on_loopback() -> None:
    """Set what this process and its children need so that no library looks for an outside host."""
    empty = WORK / "no-gcloud"
    empty.mkdir(parents=True, exist_ok=True)
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "RAY_ADDRESS"):
        os.environ.pop(name, None)
    os.environ.update(
        NO_GCE_CHECK="true",
        CLOUDSDK_CONFIG=str(empty),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        TF_CPP_MIN_LOG_LEVEL="3",
    )

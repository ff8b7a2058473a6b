"""The real command, in a process that sends a signal just before a chosen file operation.

    python driver.py '{"at": "os.rename .*-00003-", "signal": 9}' m.json --only-convert

`at` is matched against the audit events "open PATH MODE", "os.rename SOURCE TARGET" and "os.remove PATH".
"""

import json
import os
import re
import resource
import sys
import threading
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import psutil

from tfr.cli.main import run
from tfr.execution import local

plan = json.loads(sys.argv.pop(1))
parent = psutil.Process()
left = plan.get("nth", 1)


def watch(event, arguments):
    global left
    if event not in ("open", "os.rename", "os.remove"):
        return
    if re.match(plan["at"], f"{event} {arguments[0]} {arguments[1]}"):
        left -= 1
        if left == 0:
            strike()


def strike():
    workers = parent.children()
    Path("workers.json").write_text(json.dumps(["fresh" if "-c" in w.cmdline() else "fork" for w in workers]))
    target = plan.get("target", "parent")
    pid = workers[0].pid if target == "worker" else -parent.pid if target == "group" else parent.pid
    os.kill(pid, plan["signal"])
    if target == "worker":
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


if plan.get("pool"):
    local.BYTES_PER_WORKER = 1
    sys.argv += ["--max-pool-size", "2"]
if plan.get("pool") == "fresh":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
if "file_size" in plan:
    sys.dont_write_bytecode = True  # Python would keep a cache file that the limit cut short
    resource.setrlimit(resource.RLIMIT_FSIZE, (plan["file_size"],) * 2)
if "at" in plan:
    sys.addaudithook(watch)
run()

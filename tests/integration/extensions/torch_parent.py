"""The program behind torch_forks.py: imports PyTorch once, and forks for each line of input."""

import json
import os
import signal
import sys
import traceback


def run_job(job):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{job['prefix']}.{suffix}", os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(job["cwd"])
    os.environ.update(job["environment"])
    try:
        exec(job["code"], {"torch": sys.modules["torch"]})
    except BaseException:
        traceback.print_exc(file=sys.stdout)
    sys.stdout.flush()
    sys.stderr.flush()


def serve():
    import torch.utils.cpp_extension

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print(json.dumps([int(part) for part in torch.__version__.split(".")[:2]]), flush=True)
    for line in sys.stdin:
        pid = os.fork()
        if pid == 0:
            try:
                run_job(json.loads(line))
            finally:
                os._exit(0)
        print(pid, flush=True)


if __name__ == "__main__":
    serve()

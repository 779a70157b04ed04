import os
import subprocess
import sys

from rlyard.system.cores import thread_limits

PROGRAM = """
import numpy, threadpoolctl
from rlyard.system.cores import limit_threads
limit_threads(1)
print(*{pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""


def test_a_limit_on_threads_reaches_a_blas_that_is_already_loaded():
    variables = os.environ | thread_limits(2)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables, text=True)
    assert printed.split() == ["1"]

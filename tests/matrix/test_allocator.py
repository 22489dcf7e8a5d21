import os
import platform
import subprocess
import sys

import pytest

PAGE_FAULTS = """
import resource
import numpy as np
from factorcheck.matrix.allocator import reusing_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(500_000)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

before = faults()
with reusing_freed_memory():
    print(before, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc reads the setting")
def test_a_task_reuses_freed_memory():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    printed = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS], env=environment)
    before, within = map(int, printed.split())
    assert 10 * within < before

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
        np.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

with reusing_freed_memory():
    within = faults()
print(within, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc reads the setting")
def test_a_task_reuses_freed_memory_and_leaves_the_workers_setting_as_it_was():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    printed = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS], env=environment)
    within, after = map(int, printed.split())
    assert 10 * within < after

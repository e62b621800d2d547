import platform
import sys

import pytest

from tests.serving import run

PAGES_FAULTED_BY_A_SECOND_BLOCK = """
import ctypes, resource, sys
from skydew.allocator import reuse_blocks_up_to

libc, most = ctypes.CDLL(None), int(sys.argv[1])
mallopt = libc.mallopt
libc.mallopt = lambda option, value: 0 if option == -3 and value > most else mallopt(option, value)
ctypes.CDLL = lambda _: libc
reuse_blocks_up_to(1 << 30)
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(128 << 20)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
@pytest.mark.parametrize("highest_threshold", [1 << 30, 32 << 20], ids=["glibc 2.35", "glibc 2.34"])
def test_a_large_block_is_reused(highest_threshold):
    assert int(run(sys.executable, "-c", PAGES_FAULTED_BY_A_SECOND_BLOCK, highest_threshold).stdout) < 32

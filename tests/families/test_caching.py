import os
import subprocess
import sys

FILES = {
    "__init__": "",
    "constants": "STEP = 1",
    "inner": """
from numba import njit
from toy.constants import STEP
@njit(forceinline=True)
def step(x): return x + STEP
""",
    "outer": """
from occuprior.families.kernels.simd import compiled
from . import inner
@compiled
def kernel(x): return 2 * inner.step(x)
""",
    "unrelated": "",
}
PROGRAM = "from toy.outer import kernel; print(kernel(1), len(kernel.stats.cache_hits))"


def test_a_change_to_anything_that_a_kernel_inlines_recompiles_it(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, source in FILES.items():
        (tmp_path / f"toy/{name}.py").write_text(source)

    def run_after(name, source):
        """Return the kernel's value, and whether it came from the cache."""
        (tmp_path / f"toy/{name}.py").write_text(source)
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        out = subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, env=env)
        return tuple(map(int, out.split()))

    assert run_after("unrelated", "A = 1") == (4, 0)
    assert run_after("unrelated", "A = 2") == (4, 1)
    assert run_after("inner", FILES["inner"].replace("x + STEP", "x + 2 * STEP")) == (6, 0)
    assert run_after("constants", "STEP = 5") == (22, 0)

import subprocess
import sys


def test_priors_load_without_pymc_or_pandas():
    code = "import sys, occuprior.priors; print(*{'pymc', 'pytensor', 'pandas'} & set(sys.modules))"
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not found.stdout.split()

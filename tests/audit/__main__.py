"""Compare `fit()` with the reference sampler on many hard cases. `make audit` runs this."""

import argparse
import pickle
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from hashlib import sha256
from pathlib import Path

import pandas as pd
from exact import coefficient_draws

from audit.cases import case
from audit.reference import error, reference

CASES = 240
SECONDS = 80  # for the reference of one case
KEPT = Path(__file__).parents[2] / ".audit"  # references take most of the time, and do not change


def kept_reference(problem):
    file = KEPT / f"{sha256(b''.join(part.tobytes() for part in problem)).hexdigest()}.pickle"
    if not file.exists():
        KEPT.mkdir(exist_ok=True)
        file.write_bytes(pickle.dumps(reference(problem, SECONDS)))
    return pickle.loads(file.read_bytes())


def audit(number, seed):
    warnings.simplefilter("ignore")
    if (chosen := case(number)) is None:
        return None
    problem = chosen.problem()
    answer, start = kept_reference(problem), time.process_time()
    fit = chosen.model().fit(seed=seed, quiet=True, progress=False)
    row = {
        "case": number,
        "kind": chosen.kind,
        "coefficients": len(chosen.priors),
        "route": fit.idata.posterior.attrs.get("route"),
        "seconds": round(time.process_time() - start, 2),
        "error": round(error(problem, answer, coefficient_draws(fit)), 2),
        "warned": bool(fit.problems),
        "reference_ess": round(answer.ess),
    }
    print(*row.values(), flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="*", default=range(CASES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        table = pd.DataFrame(
            filter(None, pool.map(partial(audit, seed=options.seed), options.cases))
        )
    outside = table["error"] > 1
    print(table[outside | table["warned"]].to_string(index=False))
    print(table.groupby("route")["seconds"].agg(["size", "median", "max"]))
    print(table[["coefficients", "seconds", "error", "reference_ess"]].describe().round(2))
    silent = (outside & ~table["warned"]).sum()
    print(
        f"{len(table)} cases: {outside.sum()} outside the tolerance, {silent} of them without a "
        f"warning. {table['warned'].sum()} warned."
    )
    return int(silent > 0 or outside.mean() > 0.02)


if __name__ == "__main__":
    sys.exit(main())

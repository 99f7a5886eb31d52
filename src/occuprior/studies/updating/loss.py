"""What is lost when independent priors stand for a correlated posterior."""

from collections.abc import Collection, Mapping
from itertools import product

import numpy as np
import pandas as pd

from occuprior.families.base import Family
from occuprior.studies.prior_edits import Place
from occuprior.studies.updating.translation import Translation
from occuprior.wording import joined


def loss_table(
    family: Family,
    parts: Mapping[str, Translation],
    carried: Collection[Place],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Compare each submodel's SD under the draws with that under draws shuffled apart."""
    rows, means = {}, {}
    for submodel in family.submodels:
        part, letter = parts[submodel.name], submodel.letter
        joint = part.draws[:: -(-len(part.draws) // 4000)]
        apart = joint.copy()
        for j in range(joint.shape[1]):
            if (submodel.name, j) in carried:
                rng.shuffle(apart[:, j])
        some = part.rows.take(np.sort(rng.permutation(len(part.rows))[:500]))
        values = submodel.link.inverse(np.array([joint, apart]) @ some.values.T + some.offset)
        means[submodel] = values.mean(axis=2)
        rows[f"mean {letter}"] = means[submodel].std(axis=1)
        if np.ptp(some.values, axis=0).any():
            sds = values.std(axis=1)
            order = np.argsort(sds[1] / (sds[0] + 1e-300))
            rows[f"{letter}, {submodel.level} of lowest ratio"] = sds[:, order[0]]
            rows[f"{letter}, {submodel.level} of highest ratio"] = sds[:, order[-1]]
    # More of the species trades off against easier detection, so data pin down such products best.
    ecological = [each for each in means if each.name in family.ecological]
    for one, other in product(ecological, (each for each in means if each not in ecological)):
        rows[f"mean {one.letter} × mean {other.letter}"] = (means[one] * means[other]).std(axis=1)
    loss = pd.DataFrame(rows, ["joint_sd", "independent_sd"]).T.rename_axis("quantity")
    return loss.assign(ratio=loss["independent_sd"] / loss["joint_sd"])


def loss_notes(family: Family, correlation: pd.DataFrame, loss: pd.DataFrame) -> list[str]:
    """Say in numbers what independent priors lose."""
    if len(correlation) < 2:
        return []
    pairs = np.triu(correlation, 1)
    i, j = np.unravel_index(np.abs(pairs).argmax(), pairs.shape)
    bits = -np.linalg.slogdet(correlation)[1] / np.log(4)
    letters = joined(submodel.letter for submodel in family.submodels)
    return [
        f"Independent priors drop the posterior's correlations, the strongest being "
        f"{pairs[i, j]:.2f} between {correlation.index[i]} and {correlation.index[j]}, and with "
        f"them about {bits:.2g} bits of information. The prior SDs of {letters} become "
        f"{loss['ratio'].min():.2f} to {loss['ratio'].max():.2f} times what they should be; below "
        "1 is false confidence. One fit to both surveys loses nothing."
    ]

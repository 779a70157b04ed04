"""rliable's statistics of each study in a JSON file, printed as one line of JSON.

A study has two methods' scores, each of shape (seeds, tasks), and a profile's thresholds.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from rliable import library, metrics

arguments = json.loads(sys.argv[1])
np.random.seed(0)
found = []
for study in json.loads(Path(arguments["studies"]).read_text()):
    first, second = np.array(study["first"]), np.array(study["second"])
    means, intervals = library.get_interval_estimates(
        {"first": first},
        lambda scores: np.array([metrics.aggregate_iqm(scores)]),
        reps=arguments["resamples"],
    )
    found.append(
        {
            "mean": float(means["first"][0]),
            "interval": intervals["first"][:, 0].tolist(),
            "improvement": float(metrics.probability_of_improvement(first, second)),
            "profile": library.score_distributions(first, np.array(study["thresholds"])).tolist(),
        }
    )
print(json.dumps({"version": version("rliable"), "studies": found}))

"""Time every estimator and command beside its fastest peer. `make bench` runs it all.

`plan`, `headline` and `features` list the `races`, among `jobs`, `interfaces` and `peers` on
`inputs`. `measuring` runs each contender in a `child` process, `judging` holds the times against
the floors, and `tables` writes them out.

Children import `jobs`, `peers` and `inputs`, some in an environment without distml, so those
import whatever is timed only where they use it.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

sys.path.append(str(ROOT / "benchmarks"))  # for `public_data` and `timing`

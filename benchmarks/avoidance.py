"""Miss distances with and without the escape advisory: python -m benchmarks.avoidance."""

import numpy as np

from testing.avoidance_simulation import simulate_encounter
from uav_detect.sim.flightgear.trajectories import COLLISIONS

SEEDS = range(50)


def main() -> None:
    print(f"miss distance in metres, minimum and median of {len(SEEDS)}")
    for kind, advised_count in [*((kind, 1) for kind in COLLISIONS), ("head-on", 2)]:
        ignored = [simulate_encounter(kind, seed, 0).miss_distance for seed in SEEDS]
        results = [simulate_encounter(kind, seed, advised_count) for seed in SEEDS]
        followed, reversal_counts = zip(*results, strict=True)
        print(
            f"{kind}{', both advised' if advised_count == 2 else ''}: "
            f"ignored {min(ignored):.0f}, {np.median(ignored):.0f}; "
            f"followed {min(followed):.0f}, {np.median(followed):.0f}; "
            f"{sum(reversal_counts)} reversals"
        )


if __name__ == "__main__":
    main()

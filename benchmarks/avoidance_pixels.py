"""Encounters with pixels in the loop: JSBSim, rendered images, the detector and the advisory.

FLIGHTS, from `uav-detect render encounters`, give the backgrounds. Each encounter is a near
collision if nothing is done, and is also flown in fast time for comparison.
"""

from pathlib import Path

import click
import numpy as np

from benchmarks.avoidance_risk import SEED
from testing.avoidance.encounters import VEHICLES, sample_encounters
from testing.avoidance.failure_causes import CAUSES, classify_failures
from testing.avoidance.fast_time import CLOSEST_TIME_S, CameraRig, fly_encounters
from testing.avoidance.panorama_scene import read_panoramas
from testing.avoidance.pixel_loop import fly_encounter
from uav_detect.runtime.package_paths import PACKAGE_DIRECTORY

POOL_SIZE = 10000  # avoidance_risk's, so that these are the first of its encounters
LEAD_TIME_S = 30.0  # rendered before the closest approach


def print_summary(vehicle, encounters, results, modelled_results):
    is_nmac = results["is_nmac"]
    causes = classify_failures(encounters[is_nmac], results[is_nmac], vehicle, LEAD_TIME_S)
    detection_times, alert_times = (
        np.nan_to_num(results[name], nan=-np.inf) for name in ("detection_time", "alert_time")
    )
    print(
        f"{vehicle.name}: {is_nmac.sum()} of {len(results)} near collisions remain, "
        f"and {modelled_results['is_nmac'].sum()} in fast time\n"
        + "".join(f"  {cause}: {np.sum(causes == n)}\n" for n, cause in enumerate(CAUSES))
        + f"  first manoeuvre caused by a false track: {np.sum(alert_times > detection_times)}\n"
        f"  medians: reported {np.median(detection_times):.1f} s before, alert "
        f"{np.median(alert_times):.1f} s before, missed by {np.median(results['distance']):.0f} m"
    )


@click.command(help=__doc__)
@click.argument(
    "flights", default=PACKAGE_DIRECTORY / "clips", type=click.Path(exists=True, path_type=Path)
)
@click.option("--count", default=100, type=click.IntRange(2, 1000))
def main(flights, count):
    panoramas, rig = read_panoramas(flights), CameraRig()
    for vehicle in VEHICLES:
        pool = sample_encounters(vehicle, POOL_SIZE, SEED, CLOSEST_TIME_S, rig.hfov_deg / 2)
        encounters = pool[: count // len(VEHICLES)]
        modelled_results = fly_encounters(encounters, vehicle, rig)
        results = np.empty_like(modelled_results)
        for index, encounter in enumerate(encounters):
            relative_velocity = encounter["velocity"] - (encounter["own_speed"], 0, 0)
            encounter["position"] += relative_velocity * (CLOSEST_TIME_S - LEAD_TIME_S)
            panorama = panoramas[index % len(panoramas)]
            result = results[index] = fly_encounter(
                encounter, vehicle, panorama, LEAD_TIME_S, index
            )
            print(
                f"{vehicle.name} {index}: reported {result['detection_time']:.1f} s before, alert "
                f"{result['alert_time']:.1f} s before, missed by {result['distance']:.0f} m and "
                f"{result['height_offset']:.0f} m in height"
                + (": near collision" if result["is_nmac"] else ""),
                flush=True,
            )
        print_summary(vehicle, encounters, results, modelled_results)


if __name__ == "__main__":
    main()

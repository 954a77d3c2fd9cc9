"""The near-collision risk ratio in fast time, with the detector as avoidance_sensor measured it."""

from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

from testing.avoidance.encounters import (
    COLLISION,
    FAR_PASS,
    GEOMETRIES,
    NMAC_HEIGHT_M,
    NMAC_RADIUS_M,
    VEHICLES,
    compute_risk_ratio,
    sample_encounters,
)
from testing.avoidance.failure_causes import CAUSES, classify_failures
from testing.avoidance.fast_time import CLOSEST_TIME_S, CameraRig, fly_encounters
from uav_detect.intruder.avoidance.parameters import AvoidanceParameters

SEED = 2
SPEED_RANGES_M_S = ((0, 40), (40, 60), (60, 80), (80, 105))
LENSES = ((60, 1920), (60, 3840), (30, 1280))  # degrees and pixels
HEADER = f"{'':40}{'count':>6}{'risk ratio':>12}{'induced':>9}{'far passes':>12}{'alert, s':>10}"


def format_row(name, encounters, results):
    """Far passes are the fraction with a manoeuvre. The alert time is the collisions' median."""
    unresolved, induced = compute_risk_ratio(encounters, results["is_nmac"])
    far_fraction = np.mean(results["maneuver_count"][encounters["stratum"] == FAR_PASS] > 0)
    alert_time = np.median(np.nan_to_num(results["alert_time"][encounters["stratum"] == COLLISION]))
    return (
        f"{name:40}{len(encounters):6}{unresolved + induced:12.3f}{induced:9.3f}"
        f"{far_fraction:12.1%}{alert_time:10.1f}"
    )


def print_breakdown(encounters, results):
    speeds = encounters["closing_speed"]
    masks = {name: encounters["geometry"] == index for index, name in enumerate(GEOMETRIES)}
    masks |= {
        f"closing at {a} to {b} m/s": (speeds >= a) & (speeds < b) for a, b in SPEED_RANGES_M_S
    }
    for name, mask in masks.items():
        if {COLLISION, FAR_PASS} < set(encounters["stratum"][mask]):
            print(format_row(f"  {name}", encounters[mask], results[mask]))


def print_causes(encounters, results, vehicle):
    is_collision = encounters["stratum"] == COLLISION
    is_failure = is_collision & results["is_nmac"]
    causes = classify_failures(encounters[is_failure], results[is_failure], vehicle, CLOSEST_TIME_S)
    for index, cause in enumerate(CAUSES):
        print(f"  {cause:44}{np.sum(causes == index) / is_collision.sum():12.3f}")


def plot_miss_distances(axes, name, encounters, results):
    results = results[encounters["stratum"] == COLLISION]
    colours = np.where(results["is_nmac"], "tab:red", "tab:blue")
    axes.scatter(results["distance"], results["height_offset"], 2, colours, alpha=0.4, linewidths=0)
    axes.plot([0, NMAC_RADIUS_M, NMAC_RADIUS_M, 0], NMAC_HEIGHT_M * np.array([1, 1, -1, -1]), "k")
    axes.set(title=name, xlabel="horizontal miss distance, m", xlim=(0, 700), ylim=(-110, 110))
    axes.set_ylabel("intruder's height offset, m")


@click.command(help=__doc__)
@click.option("--count", default=10000, help="Encounters in each vehicle's first row.")
@click.option("--variant-count", default=2000, help="Encounters in each variant of the cameras.")
@click.option("--plot", default="out/miss_distances.png", type=click.Path(path_type=Path))
def main(count, variant_count, plot):
    figure = Figure(figsize=(10, 4), layout="tight")
    for vehicle, axes in zip(VEHICLES, figure.subplots(1, 2), strict=True):

        def run_case(name, rig, count, is_in_view=True, vehicle=vehicle, **options):
            max_bearing = rig.hfov_deg / 2 if is_in_view else 180
            encounters = sample_encounters(vehicle, count, SEED, CLOSEST_TIME_S, max_bearing)
            results = fly_encounters(encounters, vehicle, rig, **options)
            print(format_row(name, encounters, results), flush=True)
            return encounters, results

        print(f"\n{vehicle.name}\n{HEADER}")
        flown = run_case("starts in view, 60 deg, 1280 px", CameraRig(), count)
        print_breakdown(*flown)
        print_causes(*flown, vehicle)
        plot_miss_distances(axes, vehicle.name, *flown)
        run_case("starts in view, against land", CameraRig(), variant_count, background="land")
        parameters = AvoidanceParameters(require_expansion=True)
        run_case(
            "starts in view, require_expansion", CameraRig(), variant_count, parameters=parameters
        )
        for camera_count in (1, 3, 6):
            flown = run_case(
                f"all traffic, {camera_count} camera(s)",
                CameraRig(camera_count),
                variant_count,
                False,
            )
        print_breakdown(*flown)  # only the six cameras see an intruder that overtakes
        for hfov, width in LENSES:
            run_case(
                f"starts in view, {hfov} deg, {width} px", CameraRig(1, hfov, width), variant_count
            )
        for width in (1280, 1920, 3840):
            name = f"in view and visible, 60 deg, {width} px"
            run_case(name, CameraRig(width=width), variant_count, background="visible")
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    main()

from pathlib import Path

from setuptools import find_packages, setup

NAME = "uav_detect"
NODES = [
    "camera_node",
    "ground_detector_node",
    "intruder_detector_node",
    "fusion_node",
    "console_node",
    "avoidance_node",
    "mavlink_node",
]


def list_files(directory, pattern):
    return sorted(str(path) for path in Path(directory).glob(pattern))


setup(
    name=NAME,
    version="0.1.0",
    description="Camera-based drone and aircraft detection, with or without ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    install_requires=Path(__file__).resolve().with_name("requirements.txt").read_text().split(),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    # uav_detect/config links to config/, so that presets are found wherever the package is.
    package_data={NAME: ["py.typed", "config/*", "models/*", "clips/*", "console/web/static/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", list_files("launch", "*.py")),
        (f"share/{NAME}/config", list_files("config", "*")),
    ],
    extras_require={
        "console": ["aiohttp>=3.8", "paho-mqtt>=1.5"],
        "test": ["pytest"],
        "train": ["torch", "onnx"],
        "shape-training": ["torch", "onnx", "timm", "transformers"],
    },
    entry_points={
        "console_scripts": [
            f"uav-detect = {NAME}.cli.main:main",
            *(f"{node} = {NAME}.nodes.entry_point:main" for node in NODES),
        ]
    },
    zip_safe=False,
)

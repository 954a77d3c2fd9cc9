"""The ground detector node, taking a tenth of a second over each frame."""

import time

from uav_detect.nodes.detector_base import DetectorNode
from uav_detect.nodes.lifecycle_base import run_node
from uav_detect.pipelines.ground import GroundPipeline


class SlowPipeline(GroundPipeline):
    def process_frame(self, frame):
        time.sleep(0.1)
        return super().process_frame(frame)


class SlowNode(DetectorNode):
    pipeline_type = SlowPipeline


if __name__ == "__main__":
    run_node(SlowNode)

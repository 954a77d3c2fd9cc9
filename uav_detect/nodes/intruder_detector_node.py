"""Detects other aircraft from a moving camera, and flags collision courses."""

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu

from uav_detect.io.frame import Frame
from uav_detect.io.messages.telemetry import parse_imu
from uav_detect.nodes.detector_base import DetectorNode
from uav_detect.nodes.lifecycle_base import DiagnosticReport, run_node
from uav_detect.nodes.transport.replay_telemetry import TelemetrySubscriber
from uav_detect.pipelines.intruder import IntruderPipeline

_IMU_QOS = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)


class IntruderDetectorNode(DetectorNode):
    pipeline_type = IntruderPipeline
    pipeline: IntruderPipeline

    def create_resources(self) -> None:
        super().create_resources()
        self.accept_qos_overrides("imu")
        self._telemetry = TelemetrySubscriber(self) if self._is_replay else None

    def start_processing(self) -> None:
        super().start_processing()
        self._imu_subscription = self.create_subscription(Imu, "imu", self._on_imu, _IMU_QOS)

    def stop_processing(self) -> None:
        self.destroy_subscription(self._imu_subscription)
        super().stop_processing()

    def build_diagnostics(self) -> DiagnosticReport:
        report = super().build_diagnostics()
        return report._replace(values={**report.values, "imu": self.pipeline.imu.status})

    def _process_frame(self, frame: Frame) -> None:
        super()._process_frame(
            self._telemetry.attach_telemetry(frame) if self._telemetry else frame
        )

    def _on_imu(self, message: Imu) -> None:
        self.pipeline.imu.history.add_sample(parse_imu(message))


def main() -> None:
    run_node(IntruderDetectorNode)


if __name__ == "__main__":
    main()

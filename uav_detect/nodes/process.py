"""Process-wide set-up of a node: thread pools, ROS initialisation and logging."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import cv2
import rclpy
from rclpy.logging import get_logging_directory
from rclpy.signals import SignalHandlerOptions
from threadpoolctl import threadpool_limits

from uav_detect.errors import UavDetectError
from uav_detect.io.text_files import read_yaml
from uav_detect.nodes.parameter_declaration import list_parameter_files
from uav_detect.runtime.redaction import REDACTED, RedactingFormatter, redact_secrets

_STDERR_DESCRIPTOR = 2


def limit_thread_pools() -> None:
    """Use one thread in each library, unless its environment variable sets a count.

    A site runs a node per camera. Pools as wide as the machine would wait for each other.
    """
    for variable, api in (("OMP_NUM_THREADS", "openmp"), ("OPENBLAS_NUM_THREADS", "blas")):
        if variable not in os.environ:
            threadpool_limits(1, api)
            os.environ[variable] = "1"  # for libraries that load later
    if "OPENCV_FOR_THREADS_NUM" not in os.environ:
        cv2.setNumThreads(1)


def initialize_ros() -> None:
    """Call `rclpy.init` with the command line. Invalid arguments raise UavDetectError."""
    for path in list_parameter_files():
        read_yaml(Path(path))  # its errors name the line, and quote no secret
    arguments = list(sys.argv)
    try:
        (log_directory := get_logging_directory()).mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=log_directory).close()
    except (OSError, RuntimeError):  # ROS does not start if it cannot create its log file
        arguments += ["--ros-args", "--disable-external-lib-logs"]
    # rcl quotes the arguments in its errors and its debug log.
    with TemporaryFile() as captured_stderr:
        try:
            with _redirect_native_stderr(captured_stderr.fileno()):
                rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except Exception as error:  # rclpy has several types, some in its private module
            reason = _redact_arguments(str(error).split(", at ")[0])
            message = f"ROS refuses the arguments or a parameter file: {reason}"
            raise UavDetectError(message) from None
        captured_stderr.seek(0)
        for line in captured_stderr:
            sys.stderr.write(_redact_arguments(line.decode(errors="replace")))


@contextmanager
def _redirect_native_stderr(descriptor: int) -> Iterator[None]:
    original_descriptor = os.dup(_STDERR_DESCRIPTOR)
    os.dup2(descriptor, _STDERR_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(original_descriptor, _STDERR_DESCRIPTOR)
        os.close(original_descriptor)


def _redact_arguments(text: str) -> str:
    """Drop all from the first URL on: rcl may have cut or split it where no pattern matches."""
    return redact_secrets(re.sub(r"(?<=://).*", REDACTED, text))


class RosLogHandler(logging.Handler):
    """Forwards Python log records to a node's logger, as warnings."""

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger
        self.setFormatter(RedactingFormatter())

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(self.format(record))

"""The parameters of console_node. All are read only at start."""

from dataclasses import dataclass

from uav_detect.parameters import Parameters, declare_parameter

PASSWORD_VARIABLE = "UAV_DETECT_PASSWORD"


@dataclass(frozen=True)
class ConsoleParameters(Parameters):
    stations: str = declare_parameter(
        "", "The station file; if empty, every ground detector in or below the node's namespace"
    )
    address: str = declare_parameter(
        "127.0.0.1", f"Address to listen on; any but loopback requires ${PASSWORD_VARIABLE}"
    )
    port: int = declare_parameter(8080, "Port to listen on; 0 takes a free one", limits=(0, 65535))
    data_directory: str = declare_parameter(
        "~/.local/share/uav_detect/console", "Directory for the database, images and clips"
    )
    quota: float = declare_parameter(
        10_000.0,
        "Maximum size of the data directory, without the marked incidents",
        unit="MB",
        limits=(1, 100_000_000),
    )
    webhook_url: str = declare_parameter(
        "", "http(s)://... to post events to; expands ${VAR}", is_secret_url=True
    )
    mqtt_url: str = declare_parameter(
        "", "mqtt(s)://[user:password@]host[:port][/prefix]; expands ${VAR}", is_secret_url=True
    )
    cot_url: str = declare_parameter(
        "", "A TAK server, as tcp://host[:port] or tls://host[:port]", is_secret_url=True
    )
    ca_file: str = declare_parameter(
        "", "PEM certificates to trust for the receivers, in addition to the system's"
    )
    cot_certificate: str = declare_parameter(
        "", "PEM file with the client certificate for the TAK server, and its unencrypted key"
    )
    cot_server_name: str = declare_parameter(
        "", "The name in the TAK server's certificate, if it is not the host in cot_url"
    )

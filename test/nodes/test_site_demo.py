from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from tools.site_demo import SiteDemo
from uav_detect.sim.synthetic.site_visit import create_stations


def test_each_node_starts_only_once_its_input_exists(graph, capsys):
    stations, node_names = create_stations()[:2], []
    publisher = graph.node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def start_process(name, _namespace):
        topics = [f"{graph.namespace}/{station.name}/image_raw" for station in stations]
        assert set(topics) <= {item.topic_name for item in graph.node.publishers}
        node_names.append(name)

    def publish_diagnostics(*frame_counts):
        pairs = [*(("frames", str(count)) for count in frame_counts), ("url", "http://console/")]
        statuses = [
            DiagnosticStatus(name=str(index), values=[KeyValue(key=key, value=value)])
            for index, (key, value) in enumerate(pairs)
        ]
        publisher.publish(DiagnosticArray(status=statuses))
        demo.advance_startup()

    demo = SiteDemo(graph.node, stations, start_process)
    graph.wait_until(lambda: publish_diagnostics(5, 0) or "Open http" in capsys.readouterr().out)
    assert node_names == ["console_node", "ground_detector_node", "ground_detector_node"]
    graph.wait_until(lambda: publish_diagnostics(5, 1) or "fusion_node" in node_names)
    demo.advance_startup()
    assert node_names[3:] == ["fusion_node"]

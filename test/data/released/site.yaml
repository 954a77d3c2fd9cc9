version: 1
origin: {latitude: 47.399969836, longitude: 8.499698765, altitude: 482.752228126}
offsets_from_videos: true
stations:
  cam0:
    size: [1920, 1080]
    camera_matrix: [1371.0220864724301, 0.0, 960.0, 0.0, 1371.0220864724301, 540.0, 0.0, 0.0, 1.0]
    distortion: [-0.12, 0.03, 0.0, 0.0, 0.0]
    position: [103.167, 17.269, -31.611]
    orientation_xyzw: [-0.3692404, -0.4517654, 0.6293821, 0.5132716]
    time_offset: 16.4412
  cam1:
    size: [1920, 1080]
    camera_matrix: [1371.0220864724301, 0.0, 960.0, 0.0, 1371.0220864724301, 540.0, 0.0, 0.0, 1.0]
    distortion: [-0.12, 0.03, 0.0, 0.0, 0.0]
    position: [-37.634, 81.16, -28.401]
    orientation_xyzw: [-0.1829782, 0.5936286, -0.749386, 0.2292262]
    time_offset: -27.622
    host: roof_pc
    source: rtsp://admin:${PASSWORD}@camera.invalid/main

rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    written_by: uav_detect
  duration:
    nanoseconds: 0
  files:
  - duration:
      nanoseconds: 0
    message_count: 1
    path: ground_results.db3
    starting_time:
      nanoseconds_since_epoch: 1000000000
  message_count: 1
  relative_file_paths:
  - ground_results.db3
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000
  storage_identifier: sqlite3
  topics_with_message_count:
  - message_count: 1
    topic_metadata:
      name: /time_to_collision
      offered_qos_profiles: ''
      serialization_format: cdr
      type: std_msgs/msg/Float32
      type_description_hash: 
        RIHS01_7170d3d8f841f7be3172ce5f4f59f3a4d7f63b0447e8b33327601ad64d83d6e2
  version: 8

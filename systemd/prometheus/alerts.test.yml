# For `promtool test rules`. Each case has a series that must fire, and others that must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="rig",instance="a"}', values: 0x15 }
      - { series: 'up{job="rig",instance="b"}', values: 1x13 0 0 }
      - { series: 'up{job="other",instance="c"}', values: 0x15 }
    alert_rule_test:
      - alertname: RigDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: rig, instance: a, severity: critical }
            exp_annotations:
              summary: a does not answer; check its power, network and service

  - interval: 1m
    input_series:
      - { series: 'rig_alert{rig="a",check="take_lost",severity="fault"}', values: 1x5 }
      - { series: 'rig_alert{rig="b",check="recorder",severity="fault"}', values: _x5 1 }
      - { series: 'rig_alert{rig="c",check="frozen",severity="fault"}', values: 1x5 }
    alert_rule_test:
      - alertname: RigCannotSave
        eval_time: 5m
        exp_alerts:
          - exp_labels: { rig: a, check: take_lost, severity: critical }
            exp_annotations:
              summary: a cannot save takes (take_lost); see `rig status`

  - interval: 1m
    input_series:
      - { series: 'rig_alert{rig="a",check="stream_down",severity="fault"}', values: 1x20 }
      - { series: 'rig_operator_logged_in{rig="a"}', values: 1x20 }
      - { series: 'rig_alert{rig="idle",check="stream_down",severity="fault"}', values: 1x20 }
      - { series: 'rig_operator_logged_in{rig="idle"}', values: 0x20 }
    alert_rule_test:
      - alertname: RigStreamDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rig: a, check: stream_down, severity: critical }
            exp_annotations:
              summary: The operator of a is waiting for a stream; see `rig status`

  - interval: 1m
    input_series:
      - { series: 'rig_stream_lost_samples_total{rig="a",stream="top/color",where="device"}', values: 0+12x20 }
      - { series: 'rig_stream_lost_samples_total{rig="a",stream="top/color",where="bus"}', values: 0+12x20 }
      - { series: 'rig_stream_declared_rate_hertz{rig="a",stream="top/color"}', values: 30x20 }
      - { series: 'rig_stream_lost_samples_total{rig="b",stream="top/color",where="device"}', values: 0+12x20 }
      - { series: 'rig_stream_declared_rate_hertz{rig="b",stream="top/color"}', values: 30x20 }
    alert_rule_test:
      - alertname: RigLosingSamples
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rig: a, stream: top/color, severity: warning }
            exp_annotations:
              summary: a loses over 1% of top/color; check its cable and the CPU

  - interval: 1m
    input_series:
      - { series: 'rig_stream_rate_hertz{rig="a",stream="slow"}', values: 15x15 }
      - { series: 'rig_stream_declared_rate_hertz{rig="a",stream="slow"}', values: 30x15 }
      - { series: 'rig_stream_up{rig="a",stream="slow"}', values: 1x15 }
      - { series: 'rig_stream_rate_hertz{rig="a",stream="right"}', values: 29.9x15 }
      - { series: 'rig_stream_declared_rate_hertz{rig="a",stream="right"}', values: 30x15 }
      - { series: 'rig_stream_up{rig="a",stream="right"}', values: 1x15 }
      - { series: 'rig_stream_rate_hertz{rig="a",stream="off"}', values: 0x15 }
      - { series: 'rig_stream_declared_rate_hertz{rig="a",stream="off"}', values: 30x15 }
      - { series: 'rig_stream_up{rig="a",stream="off"}', values: 0x15 }
    alert_rule_test:
      - alertname: RigStreamSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { rig: a, stream: slow, severity: warning }
            exp_annotations:
              summary: slow of a is under 90% of its rate; check the light and USB

  - interval: 1m
    input_series:
      - { series: 'rig_process_restarts_total{rig="a",process="driver/top"}', values: 0+1x30 }
      - { series: 'rig_process_restarts_total{rig="a",process="recorder"}', values: 0x15 1x15 }
    alert_rule_test:
      - alertname: RigProcessRestarting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { rig: a, process: driver/top, severity: warning }
            exp_annotations:
              summary: driver/top of a keeps ending; see the journal

  - interval: 1m
    input_series:
      - { series: 'rig_alert{rig="a",check="clock",severity="fault"}', values: 1x10 }
      - { series: 'rig_alert{rig="b",check="disk",severity="warning"}', values: 1x10 }
    alert_rule_test:
      - alertname: RigClockUnlocked
        eval_time: 10m
        exp_alerts:
          - exp_labels: { rig: a, check: clock, severity: warning }
            exp_annotations:
              summary: a has lost PTP; run `rig doctor`

  - interval: 1m
    input_series:
      - { series: 'rig_takes_total{rig="a",verdict="fail"}', values: 0+0.5x60 }
      - { series: 'rig_takes_total{rig="a",verdict="pass"}', values: 0+1x60 }
      - { series: 'rig_takes_total{rig="busy",verdict="fail"}', values: 0+0.1x60 }
      - { series: 'rig_takes_total{rig="busy",verdict="pass"}', values: 0+1x60 }
      - { series: 'rig_takes_total{rig="once",verdict="fail"}', values: 0x30 1x30 }
    alert_rule_test:
      - alertname: RigTakesFailing
        eval_time: 1h
        exp_alerts:
          - exp_labels: { rig: a, severity: warning }
            exp_annotations:
              summary: Over 20% of the last hour's takes on a failed; see `rig report`

  - interval: 1m
    input_series:
      - { series: 'rig_calibration_state{rig="a",state="expired"}', values: 1x20 }
      - { series: 'rig_calibration_state{rig="a",state="failed"}', values: 0x20 }
      - { series: 'rig_calibration_state{rig="b",state="none"}', values: 1x20 }
    alert_rule_test:
      - alertname: RigCalibrationBad
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rig: a, state: expired, severity: warning }
            exp_annotations:
              summary: The calibration of a has expired; see `rig calibrate`

  - interval: 1m
    input_series:
      - { series: 'rig_disk_left_seconds{rig="a"}', values: 25000x20 }
      - { series: 'rig_disk_left_seconds{rig="b"}', values: 30000x20 }
    alert_rule_test:
      - alertname: RigDiskLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { rig: a, severity: warning }
            exp_annotations:
              summary: a has room for under 8 hours; run `rig sync --free`

  - interval: 1m
    input_series:
      - { series: 'rig_disk_left_seconds{rig="a"}', values: 3000x5 }
      - { series: 'rig_disk_left_seconds{rig="b"}', values: 4000x5 }
    alert_rule_test:
      - alertname: RigDiskFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: { rig: a, severity: critical }
            exp_annotations:
              summary: a has room for under an hour; run `rig sync --free`

  - interval: 1m
    input_series:
      - { series: 'rig_sync_success_timestamp_seconds{rig="a"}', values: 0x1620 }
      - { series: 'rig_sync_success_timestamp_seconds{rig="b"}', values: 0+60x1620 }
    alert_rule_test:
      - alertname: RigSyncBehind
        eval_time: 27h
        exp_alerts:
          - exp_labels: { rig: a, severity: warning }
            exp_annotations:
              summary: a has had no complete sync for a day; see its sync's journal

  - interval: 1m
    input_series:
      - { series: 'rig_sync_failed_episodes{rig="a"}', values: 2x70 }
      - { series: 'rig_sync_failed_episodes{rig="b"}', values: 1x30 0x40 }
    alert_rule_test:
      - alertname: RigSyncFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: { rig: a, severity: warning }
            exp_annotations:
              summary: a cannot sync some episodes; `rig sync` names them

# Alerts for a fleet of rigs, scraped under the job name `rig`. The operator already hears of a bad
# take; these are for what lasts, and for whoever looks after the rigs.
groups:
  - name: rig
    rules:
      - alert: RigDown
        expr: up{job="rig"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer; check its power, network and service"

      - alert: RigCannotSave
        expr: rig_alert{check=~"recorder|disk_stalled|take_lost"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.rig }} cannot save takes ({{ $labels.check }}); see `rig status`"

      - alert: RigStreamDown
        # An unattended rig's teleoperation program is usually off.
        expr: |
          rig_alert{check="stream_down", severity="fault"} == 1
          and on (instance, rig) rig_operator_logged_in == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The operator of {{ $labels.rig }} is waiting for a stream; see `rig status`"

      - alert: RigLosingSamples
        expr: |
          sum without (where) (rate(rig_stream_lost_samples_total[5m]))
          / rig_stream_declared_rate_hertz > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rig }} loses over 1% of {{ $labels.stream }}; check its cable and the CPU"

      - alert: RigStreamSlow
        expr: |
          rig_stream_rate_hertz < 0.9 * rig_stream_declared_rate_hertz and rig_stream_up == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} of {{ $labels.rig }} is under 90% of its rate; check the light and USB"

      - alert: RigProcessRestarting
        expr: increase(rig_process_restarts_total[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.process }} of {{ $labels.rig }} keeps ending; see the journal"

      - alert: RigClockUnlocked
        expr: rig_alert{check=~"clock|host_clock"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rig }} has lost PTP; run `rig doctor`"

      - alert: RigTakesFailing
        expr: |
          sum without (verdict) (increase(rig_takes_total{verdict="fail"}[1h])) > 4
          and
          sum without (verdict) (increase(rig_takes_total{verdict="fail"}[1h]))
          / sum without (verdict) (increase(rig_takes_total[1h])) > 0.2
        labels: { severity: warning }
        annotations:
          summary: "Over 20% of the last hour's takes on {{ $labels.rig }} failed; see `rig report`"

      - alert: RigCalibrationBad
        expr: rig_calibration_state{state=~"failed|expired"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The calibration of {{ $labels.rig }} has {{ $labels.state }}; see `rig calibrate`"

      - alert: RigDiskLow
        expr: rig_disk_left_seconds < 8 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rig }} has room for under 8 hours; run `rig sync --free`"

      - alert: RigDiskFull
        expr: rig_disk_left_seconds < 3600
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.rig }} has room for under an hour; run `rig sync --free`"

      - alert: RigSyncBehind
        expr: time() - rig_sync_success_timestamp_seconds > 24 * 3600
        # Long enough for a rig that was off over the weekend to catch up.
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rig }} has had no complete sync for a day; see its sync's journal"

      - alert: RigSyncFailing
        expr: rig_sync_failed_episodes > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rig }} cannot sync some episodes; `rig sync` names them"

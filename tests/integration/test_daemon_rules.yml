# For `promtool test rules`: node a is well, node b has every trouble, and node c loses every launch.
rule_files: [../../tools/packaging/prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gpuenergy",instance="a"}', values: 1+0x90}
      - {series: 'up{job="gpuenergy",instance="b"}', values: 0+0x90}
      - {series: 'gpuenergy_sensor_energy_joules_total{instance="a",kind="gpu"}', values: 0+30000x90}
      - {series: 'gpuenergy_sensor_energy_joules_total{instance="a",kind="node"}', values: 0+60000x90}
      - {series: 'gpuenergy_sensor_energy_joules_total{instance="b",kind="gpu"}', values: 0+6000x90}
      - {series: 'gpuenergy_sensor_part_energy_joules_total{instance="a",part="unattributed_above"}', values: 0+300x90}
      - {series: 'gpuenergy_sensor_part_energy_joules_total{instance="b",part="unattributed_below"}', values: 0+3000x90}
      - {series: 'gpuenergy_kernel_launches_total{instance="a",kernel="k"}', values: 0+1000x90}
      - {series: 'gpuenergy_kernel_launches_total{instance="b",kernel="k"}', values: 0+1000x90}
      - {series: 'gpuenergy_lost_launches_total{instance="a"}', values: 0+1x90}
      - {series: 'gpuenergy_late_launches_total{instance="a"}', values: 0+0x90}
      - {series: 'gpuenergy_lost_launches_total{instance="b"}', values: 0+0x90}
      - {series: 'gpuenergy_late_launches_total{instance="b"}', values: 0+50x90}
      - {series: 'gpuenergy_kernel_launches_total{instance="c",kernel="other"}', values: 0+0x90}
      - {series: 'gpuenergy_lost_launches_total{instance="c"}', values: 0+1000x90}
      - {series: 'gpuenergy_late_launches_total{instance="c"}', values: 0+0x90}
      - {series: 'gpuenergy_cpu_seconds_total{instance="a"}', values: 0+3x90}
      - {series: 'gpuenergy_cpu_seconds_total{instance="b"}', values: 0+50x90}
      - {series: 'gpuenergy_lag_seconds{instance="a"}', values: 2+0x90}
      - {series: 'gpuenergy_lag_seconds{instance="b"}', values: 0+60x90}
      - {series: 'gpuenergy_storage_ok{instance="a"}', values: 1+0x90}
      - {series: 'gpuenergy_storage_ok{instance="b"}', values: 0+0x90}
      - {series: 'gpuenergy_sensor_silence_seconds{instance="a"}', values: 1+0x90}
      - {series: 'gpuenergy_sensor_silence_seconds{instance="b"}', values: 0+60x90}
    promql_expr_test:
      - expr: round(instance:gpuenergy_gpu_watts:rate5m)
        eval_time: 80m
        exp_samples:
          - {labels: '{instance="a"}', value: 500}
          - {labels: '{instance="b"}', value: 100}
      - expr: count by (instance) (count by (instance, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 80m
        exp_samples:
          - {labels: '{instance="b"}', value: 7}
          - {labels: '{instance="c"}', value: 1}

# For `promtool test rules`: every rule fires on the troubled host, and none on the one that only has a blip.
rule_files: [../../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'plimsoll_host_risk_ratio{host="troubled"}', values: 0.3x30 }
      - { series: 'plimsoll_host_risk_ratio{host="blip"}', values: 0.01x25 0.3x4 }
      - { series: 'plimsoll_host_risk_limit_ratio{host="troubled"}', values: 0.05x30 }
      - { series: 'plimsoll_host_risk_limit_ratio{host="blip"}', values: 0.05x30 }
      - { series: 'plimsoll_host_demand_cores{host="troubled"}', values: 9x30 }
      - { series: 'plimsoll_host_demand_cores{host="blip"}', values: 7x25 9x4 }
      - { series: 'plimsoll_host_capacity_cores{host="troubled"}', values: 8x30 }
      - { series: 'plimsoll_host_capacity_cores{host="blip"}', values: 8x30 }
      - { series: 'plimsoll_vm_ready_ratio{host="troubled",vm="db"}', values: 0.2x30 }
      - { series: 'plimsoll_vm_ready_ratio{host="blip",vm="db"}', values: 0.01x25 0.2x4 }
      - { series: 'plimsoll_host_risk_known{host="troubled"}', values: 0x30 }
      - { series: 'plimsoll_host_risk_known{host="blip"}', values: 1x25 0x4 }
      - { series: 'plimsoll_healthy{host="troubled"}', values: 1x5 stale }
      - { series: 'plimsoll_healthy{host="blip"}', values: 1x25 stale }
      - { series: 'plimsoll_store_unsaved_steps{host="troubled"}', values: 1x30 }
      - { series: 'plimsoll_store_unsaved_steps{host="blip"}', values: 0x25 1x4 }
      - { series: 'plimsoll_controller_up{host="troubled"}', values: 0x30 }
      - { series: 'plimsoll_controller_up{host="blip"}', values: 1x25 0x4 }
      - { series: 'plimsoll_fits_total{host="troubled",result="failed"}', values: 0x10 1x19 }
      - { series: 'plimsoll_fits_total{host="blip",result="succeeded"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (host) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{host="troubled"}', value: 8 }]

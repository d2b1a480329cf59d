# For `promtool test rules`: what is raised while a host sleeps, with a pilot that lives and with one that has died.
rule_files: [../../../packaging/alerts.yml]
tests:
  - name: a host that the pilot put to sleep raises nothing, and one that died does
    interval: 1m
    input_series:
      - { series: 'plimsoll_healthy{host="asleep"}', values: 1x5 stale }
      - { series: 'plimsoll_healthy{host="dead"}', values: 1x5 stale }
      - { series: 'plimsoll_pilot_host_asleep{host="asleep",instance="p"}', values: 0x4 1x85 }
      - { series: 'plimsoll_pilot_host_asleep{host="dead",instance="p"}', values: 0x90 }
      - { series: 'plimsoll_pilot_paused{instance="p"}', values: 0x90 }
      - { series: 'plimsoll_pilot_last_reading_timestamp_seconds{instance="p"}', values: 0+60x90 }
      - { series: 'plimsoll_pilot_cycles_total{outcome="failed",instance="p"}', values: 0x90 }
    promql_expr_test:
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{ labels: '{alertname="PlimsollAgentSilent",host="dead"}', value: 1 }]

  - name: a dead pilot is critical only for the hosts that slept when it died
    interval: 1m
    input_series:
      - { series: 'plimsoll_pilot_host_asleep{host="asleep",instance="p"}', values: 1x10 stale }
      - { series: 'plimsoll_pilot_host_asleep{host="woken",instance="p"}', values: 1x5 0x4 stale }
      - { series: 'plimsoll_pilot_paused{instance="p"}', values: 0x10 stale }
    promql_expr_test:
      - expr: count by (alertname, host, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="PlimsollPilotDownWithHostsAsleep",host="asleep",severity="critical"}', value: 1 }
          - { labels: '{alertname="PlimsollPilotDown",severity="warning"}', value: 1 }

  - name: every other rule fires on a troubled pilot
    interval: 1m
    input_series:
      - { series: 'plimsoll_pilot_last_reading_timestamp_seconds{instance="p"}', values: 0x90 }
      - { series: 'plimsoll_pilot_cycles_total{outcome="failed",instance="p"}', values: 0+1x90 }
      - { series: 'plimsoll_pilot_quarantined_vms{instance="p"}', values: 1x90 }
      - { series: 'plimsoll_pilot_plan_waiting{instance="p"}', values: 1x90 }
      - { series: 'plimsoll_pilot_host_demand_cores{host="a",instance="p"}', values: 8x90 }
      - { series: 'plimsoll_pilot_host_capacity_cores{host="a",instance="p"}', values: 8x90 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{ labels: "{}", value: 5 }]

  - name: memory, the spare and a failing reading each raise their alert, in their own cluster
    interval: 1m
    input_series:
      - { series: 'plimsoll_pilot_host_memory_short{cluster="a",host="full"}', values: 1x30 }
      - { series: 'plimsoll_pilot_host_memory_short{cluster="a",host="roomy"}', values: 0x30 }
      - { series: 'plimsoll_pilot_spare_ok{cluster="a"}', values: 1x30 }
      - { series: 'plimsoll_pilot_spare_ok{cluster="b"}', values: 0x30 }
      - { series: 'plimsoll_pilot_reading_ok{cluster="c"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PlimsollHostShortOfMemory",cluster="a"}', value: 1 }
          - { labels: '{alertname="PlimsollSpareLost",cluster="b"}', value: 1 }
          - { labels: '{alertname="PlimsollPilotCannotRead",cluster="c"}', value: 1 }

# Alert rules for Plimsoll's host agent. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: plimsoll
    rules:
      - alert: PlimsollOverflowRisk
        expr: plimsoll_host_risk_ratio > plimsoll_host_risk_limit_ratio
        # Two steps in a row, so that one burst wakes nobody.
        for: 6m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.host }} may soon run out of CPU"
          description: "The risk is {{ $value | humanizePercentage }}. `plimsoll status` shows which VMs want the most."

      - alert: PlimsollHostOverloaded
        expr: plimsoll_host_demand_cores > plimsoll_host_capacity_cores
        for: 11m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} has run out of CPU"
          description: "Its VMs want {{ $value | humanize }} cores, which is more than it has left for them."

      - alert: PlimsollHighCpuReady
        expr: plimsoll_vm_ready_ratio > 0.10
        for: 11m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.vm }} on {{ $labels.host }} is waiting for CPU"
          description: "Its vCPUs wait {{ $value | humanizePercentage }} of the time."

      - alert: PlimsollRiskUnknown
        expr: plimsoll_host_risk_known == 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "The risk of {{ $labels.host }} is unknown"
          description: "Unknown is not low. `plimsoll status` gives the reason."

      - alert: PlimsollAgentSilent
        expr: max_over_time(plimsoll_healthy[1d]) unless plimsoll_healthy
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The agent of {{ $labels.host }} has stopped answering"
          description: "That is expected only if the host has been switched off."

      - alert: PlimsollHistoryNotSaved
        expr: plimsoll_store_unsaved_steps > 0
        for: 6m
        labels: { severity: warning }
        annotations:
          summary: "The agent of {{ $labels.host }} cannot write its history"
          description: "{{ $value }} steps are held in memory. Check the disk before restarting the agent."

      - alert: PlimsollControllerAway
        expr: plimsoll_controller_up == 0
        for: 11m
        labels: { severity: warning }
        annotations:
          summary: "The controller of {{ $labels.host }} does not answer"
          description: "The agent computes the risk itself. The alert pin and timed waking do not work."

      - alert: PlimsollFitsFailing
        expr: increase(plimsoll_fits_total{result="failed"}[6h]) > 0
        labels: { severity: info }
        annotations:
          summary: "A fit failed on {{ $labels.host }}"
          description: "The VM keeps its old model. The agent's log names it and the cause."

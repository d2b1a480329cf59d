# Alert rules for Plimsoll's host agent and pilot. Add this file to `rule_files` in prometheus.yml.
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
        # The agent's `name` must be the host's name in the cluster file.
        expr: max_over_time(plimsoll_healthy[1d]) unless plimsoll_healthy unless on (host) plimsoll_pilot_host_asleep == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The agent of {{ $labels.host }} has stopped answering"
          description: "No running pilot has this host down as asleep."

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

  - name: plimsoll-pilot
    rules:
      - alert: PlimsollPilotDownWithHostsAsleep
        expr: last_over_time(plimsoll_pilot_host_asleep[7d]) == 1 unless on (host) plimsoll_pilot_host_asleep
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} sleeps, and the pilot that would wake it does not answer"
          description: "Start the pilot again, or run `plimsoll wake`."

      - alert: PlimsollPilotDown
        expr: last_over_time(plimsoll_pilot_paused[1d]) unless plimsoll_pilot_paused
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The pilot has stopped answering"
          description: "No load is sampled, and no host is relieved."

      - alert: PlimsollPilotBlind
        expr: time() - plimsoll_pilot_last_reading_timestamp_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The pilot cannot read the cluster's load"
          description: "`plimsoll check` tries the hypervisor, and gives the remedy."

      - alert: PlimsollPilotCannotRead
        expr: plimsoll_pilot_reading_ok == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The pilot's readings of the cluster fail"
          description: "The console has the cause, and `plimsoll check` the remedy."

      - alert: PlimsollHostShortOfMemory
        expr: plimsoll_pilot_host_memory_short == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} is short of memory"
          description: "The console says which VM should move, or why none can."

      - alert: PlimsollSpareLost
        expr: plimsoll_pilot_spare_ok == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The other hosts could not take over from a failure (N+1)"
          description: "The console names the VMs that would stay down."

      - alert: PlimsollHostUnlisted
        expr: plimsoll_pilot_host_unlisted == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.host }} is not in the cluster file"
          description: "Add it as a [[host]], or list it in `ignore_hosts`."

      - alert: PlimsollPilotFailing
        expr: increase(plimsoll_pilot_cycles_total{outcome="failed"}[1h]) > 2
        labels: { severity: warning }
        annotations:
          summary: "The pilot's cycles keep failing"
          description: "`plimsoll log` has the cause."

      - alert: PlimsollHostNotRelieved
        expr: plimsoll_pilot_host_demand_cores >= 0.95 * plimsoll_pilot_host_capacity_cores
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} has been out of CPU for 15 minutes"
          description: "The console's plan says what stands in the way."

      - alert: PlimsollMoveFailed
        expr: plimsoll_pilot_quarantined_vms > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} VMs are held after a failed move"
          description: "`plimsoll log` has the cause, and `plimsoll release` lifts a hold."

      - alert: PlimsollPlanWaiting
        expr: plimsoll_pilot_plan_waiting == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "A plan has waited an hour for approval"
          description: "Approve or reject it in the console."

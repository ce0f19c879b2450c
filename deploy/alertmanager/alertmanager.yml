route:
  receiver: tickets
  group_by: [alertname, monitor]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 1d
  routes:
    - receiver: on-call
      matchers: ['severity="critical"']

# Alerts show at http://localhost:9093, and go nowhere else until a receiver has a destination, such as
#     webhook_configs: [{url: "https://example.org/hook"}]
receivers:
  - name: on-call
  - name: tickets

inhibit_rules:
  - source_matchers: ['alertname="FairnessBreach"']
    target_matchers: ['alertname=~"FairnessEstimateBeyondLimit|FairnessDrift"']
    equal: [monitor, metric, attribute, group]
  - source_matchers: ['alertname="FairwatchSourceFailing"', 'feed="predictions"']
    target_matchers: ['alertname=~"FairwatchNoData|FairwatchDataStale"']
    equal: [monitor]
  - source_matchers: ['alertname="FairwatchNoData"']
    target_matchers: ['alertname="FairwatchDataStale"']
    equal: [monitor]

# The configuration of the compose stack, and the Helm chart's default. It watches the Adult census predictions that
# the image holds. After a change, `python -m deploy.generate` rewrites the rules and the dashboard.
listen: 0.0.0.0:19740
state: /var/lib/fairwatch/state
monitors:
  - name: income
    every: 1m
    windows: [1d, 30d]
    source: {type: file, path: /usr/share/fairwatch/adult_predictions.csv.gz}
    id: id
    score: {column: score_gb, threshold: 0.5, range: [0, 1]}
    label: label
    protected:
      sex: {reference: Male}
      race: {}
    metrics:
      disparate_impact: {min: 0.8}
      parity_gap: {}
      equalized_odds_gap: {max: 0.1}
      wasserstein: {p: 2, max: 0.1}
      selection_rate: {}
      price_of_parity: {}
      price_of_equalized_odds: {}
    repairs:
      - {method: geometric, target: 0.9}

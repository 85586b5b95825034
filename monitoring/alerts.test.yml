rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a hit ratio that falls alerts; one that was always low, or that few reads make, does not
    interval: 1m
    input_series:
      - series: cache_guard_hits_total{job="shop", cache="default", name="falling", source="memory"}
        values: 0+600x60 36300+300x30
      - series: cache_guard_hits_total{job="shop", cache="default", name="falling", source="redis"}
        values: 0+300x60 18100+100x30
      - series: cache_guard_misses_total{job="shop", cache="default", name="falling"}
        values: 0+100x60 6600+600x30
      - series: cache_guard_hits_total{job="shop", cache="default", name="low", source="memory"}
        values: 0+200x91
      - series: cache_guard_misses_total{job="shop", cache="default", name="low"}
        values: 0+800x91
      - series: cache_guard_hits_total{job="shop", cache="default", name="quiet", source="memory"}
        values: 0+9x60 540+0x30
      - series: cache_guard_misses_total{job="shop", cache="default", name="quiet"}
        values: 0+1x60 70+10x30
    alert_rule_test:
      - { alertname: CacheGuardHitRatioFalling, eval_time: 65m }
      - alertname: CacheGuardHitRatioFalling
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, cache: default, name: falling }
            exp_annotations: { summary: The hit ratio of falling has fallen to 40%. }

  - name: a breaker that stays open alerts, through its probes; one that opened once does not
    interval: 30s
    input_series:
      - series: cache_guard_breaker_state{job="shop", instance="a", cache="default", name="stuck", state="open"}
        values: 0 1 1 1 0 1 1 1 0 1
      - series: cache_guard_breaker_state{job="shop", instance="a", cache="default", name="brief", state="open"}
        values: 0 0 1 0 0 0 0 0 0 0
      - series: cache_guard_breaker_state{job="shop", instance="a", cache="default", name="fine", state="closed"}
        values: 1+0x9
    alert_rule_test:
      - alertname: CacheGuardBreakerOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: shop, cache: default, name: stuck }
            exp_annotations: { summary: 'The breaker of stuck is open: its loader keeps failing.' }

  - name: an instance without Redis or without the bus alerts once; a short gap does not
    interval: 1m
    input_series:
      - { series: 'cache_guard_redis_up{instance="cut"}', values: 1 0 0 1 }
      - { series: 'cache_guard_bus_up{instance="cut"}', values: 1 0 0 1 }
      - { series: 'cache_guard_redis_up{instance="deaf"}', values: 1 1 1 1 }
      - { series: 'cache_guard_bus_up{instance="deaf"}', values: 1 0 0 1 }
      - { series: 'cache_guard_redis_up{instance="gap"}', values: 1 1 0 1 }
    alert_rule_test:
      - alertname: CacheGuardRedisAway
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: cut }
            exp_annotations: { summary: cut is cut off from Redis and hears no invalidations. }
          - exp_labels: { severity: warning, instance: deaf }
            exp_annotations: { summary: deaf is cut off from Redis and hears no invalidations. }
      - { alertname: CacheGuardRedisAway, eval_time: 3m }

  - name: a shard that stays away alerts; a failover does not
    interval: 1m
    input_series:
      - { series: 'cache_guard_shards_away{instance="cut"}', values: 0 1 1 0 }
      - { series: 'cache_guard_shards_away{instance="failover"}', values: 0 0 1 0 }
    alert_rule_test:
      - alertname: CacheGuardShardAway
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: cut }
            exp_annotations: { summary: 'cut cannot reach a Redis shard, and loads its keys from the source.' }

  - name: a lag that lasts alerts; one long transaction or a steady trickle does not
    interval: 1m
    input_series:
      - { series: 'cache_guard_postgres_lag_seconds{instance="behind"}', values: 0 30 90 0 }
      - { series: 'cache_guard_postgres_lag_seconds{instance="blip"}', values: 0 0 600 0 }
      - { series: 'cache_guard_postgres_lag_seconds{instance="busy"}', values: 0.05 0.2 0.1 0.05 }
    alert_rule_test:
      - alertname: CacheGuardPostgresLagging
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: behind }
            exp_annotations: { summary: behind is 1m 30s behind the changes in PostgreSQL. }
      - { alertname: CacheGuardPostgresLagging, eval_time: 3m }

  - name: refusals that go on alert; one burst does not
    interval: 1m
    input_series:
      - series: cache_guard_refusals_total{job="shop", cache="default", name="steady"}
        values: 0+120x10
      - series: cache_guard_refusals_total{job="shop", cache="default", name="burst"}
        values: 0 0 0 500+0x7
    alert_rule_test:
      - alertname: CacheGuardRefusals
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, cache: default, name: steady }
            exp_annotations: { summary: 'Loads of steady are being refused, 2 a second.' }

  - name: one stale entry alerts for a while
    interval: 1m
    input_series:
      - series: cache_guard_stale_found_total{job="shop", cache="default", name="offers"}
        values: 0 0 1+0x30
      - series: cache_guard_stale_found_total{job="shop", cache="default", name="prices"}
        values: 0+0x32
    alert_rule_test:
      - alertname: CacheGuardStaleFound
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: shop, cache: default, name: offers }
            exp_annotations: { summary: offers has served stale values. The log names the field. }
      - { alertname: CacheGuardStaleFound, eval_time: 30m }

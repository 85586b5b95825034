# Prometheus alert rules for nestjs-cache-guard. docs/reference/monitoring.md says what to do about each.
groups:
  - name: cache-guard
    rules:
      - record: job_cache_name:cache_guard_hits:rate5m
        expr: sum by (job, cache, name) (rate(cache_guard_hits_total[5m]))

      - record: job_cache_name:cache_guard_reads:rate5m
        expr: job_cache_name:cache_guard_hits:rate5m + sum by (job, cache, name) (rate(cache_guard_misses_total[5m]))

      # Against the name's own past, since no one ratio is right for every name. Under a read a second, it is noise.
      - alert: CacheGuardHitRatioFalling
        expr: |
          job_cache_name:cache_guard_hits:rate5m / job_cache_name:cache_guard_reads:rate5m
            < 0.75 * (
              sum_over_time(job_cache_name:cache_guard_hits:rate5m[3h] offset 30m)
                / sum_over_time(job_cache_name:cache_guard_reads:rate5m[3h] offset 30m)
            )
          and job_cache_name:cache_guard_reads:rate5m > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The hit ratio of {{ $labels.name }} has fallen to {{ $value | humanizePercentage }}.'

      # An open breaker is half-open for a moment before each probe, which must not restart the wait.
      - alert: CacheGuardBreakerOpen
        expr: max by (job, cache, name) (max_over_time(cache_guard_breaker_state{state="open"}[1m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The breaker of {{ $labels.name }} is open: its loader keeps failing.'

      - alert: CacheGuardStaleFound
        expr: sum by (job, cache, name) (increase(cache_guard_stale_found_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.name }} has served stale values. The log names the field.'

      - alert: CacheGuardRedisAway
        expr: cache_guard_redis_up == 0 or cache_guard_bus_up == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is cut off from Redis and hears no invalidations.'

      - alert: CacheGuardShardAway
        expr: cache_guard_shards_away > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} cannot reach a Redis shard, and loads its keys from the source.'

      # The lag also grows while PostgreSQL cannot be read, so this covers a lost connection as well as a backlog.
      - alert: CacheGuardPostgresLagging
        expr: cache_guard_postgres_lag_seconds > 5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the changes in PostgreSQL.'

      - alert: CacheGuardRefusals
        expr: sum by (job, cache, name) (rate(cache_guard_refusals_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Loads of {{ $labels.name }} are being refused, {{ $value | humanize }} a second.'

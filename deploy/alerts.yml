# Prometheus alerting rules; docs/watching.md says how to use them.
# A house asks for few replies, so the windows are long, and a p95 alert needs three slow replies:
# "> 2.5", as increase() extrapolates.
groups:
  - name: wyoming-vibevoice
    rules:
      - alert: VibeVoiceNoEngine
        expr: vibevoice_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No engine on {{ $labels.instance }} can speak
          description: /health and the log say why.

      - alert: VibeVoiceUnreachable
        expr: up{job="vibevoice"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The server is down, or refuses the token.

      - alert: VibeVoiceSlowFirstAudio
        expr: |
          histogram_quantile(0.95,
            sum by (instance, engine, le) (rate(vibevoice_first_audio_seconds_bucket{source="made"}[30m]))
          ) > 1
          and on (instance, engine)
          increase(vibevoice_first_audio_seconds_count{source="made"}[30m])
            - ignoring (le) increase(vibevoice_first_audio_seconds_bucket{source="made", le="1.0"}[30m]) > 2.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: First audio from {{ $labels.engine }} takes {{ $value | humanizeDuration }} at p95
          description: Look at the queue and the real-time factor.

      - alert: VibeVoiceSlowerThanRealTime
        expr: |
          histogram_quantile(0.95,
            sum by (instance, engine, le) (rate(vibevoice_real_time_factor_bucket[30m]))
          ) > 1
          and on (instance, engine)
          increase(vibevoice_real_time_factor_count[30m])
            - ignoring (le) increase(vibevoice_real_time_factor_bucket{le="1.0"}[30m]) > 2.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.engine }} takes {{ $value | printf "%.1f" }} s for each second of speech at p95'
          description: Use fewer steps, a lower --max-concurrent, a GPU or a remote engine.

      - alert: VibeVoiceStalls
        expr: |
          increase(vibevoice_stalled_seconds_total[30m]) > 2
          and
          increase(vibevoice_stalled_seconds_total[30m])
            > 0.02 * sum without (engine, source) (increase(vibevoice_audio_seconds_total[30m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Listeners of {{ $labels.instance }} had nothing to play for {{ $value | humanizeDuration }}
          description: The engine is too slow, or the text arrives more slowly than it is spoken.

      - alert: VibeVoiceErrors
        expr: increase(vibevoice_errors_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Replies on {{ $labels.instance }} have failed
          description: The log has a line for each.

      - alert: VibeVoiceFallbacks
        expr: increase(vibevoice_fallbacks_total[30m]) > 2.5
        labels:
          severity: warning
        annotations:
          summary: Replies on {{ $labels.instance }} are spoken in another voice than the one wanted
          description: /health says which engine is down or too slow.

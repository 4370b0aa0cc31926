# A gateway and its Redis. docs/deploy.md says how to start them.
services:
  gateway:
    build: .
    environment:
      WRITEGATE_UPSTREAM: ${WRITEGATE_UPSTREAM:?set it to the URL of the API}
      WRITEGATE_OBSERVE: ${WRITEGATE_OBSERVE:-true}
      WRITEGATE_STORE: redis://:${REDIS_PASSWORD:?}@redis:6379
      WRITEGATE_ADMIN_LISTEN: 0.0.0.0:9090
      WRITEGATE_ADMIN_TOKEN: ${WRITEGATE_ADMIN_TOKEN:?set it to a long random text}
      # WRITEGATE_CONFIG: /etc/writegate.yaml
    # volumes: ["./writegate.yaml:/etc/writegate.yaml:ro"]
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    extra_hosts:
      - host.docker.internal:host-gateway
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test:
        [CMD, node, -e, "fetch('http://127.0.0.1:9090/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
    # Longer than drainTimeout. A write that is in flight at the kill becomes unknown.
    stop_grace_period: 75s
    restart: unless-stopped

  redis:
    image: redis:7
    # A write that Redis forgets can be made twice: see docs/redis.md.
    command:
      - redis-server
      - --maxmemory-policy
      - noeviction
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --requirepass
      - ${REDIS_PASSWORD:?} # letters and digits, because it goes into a URL
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    restart: unless-stopped

volumes:
  redis:

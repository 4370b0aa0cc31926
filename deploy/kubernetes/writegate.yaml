# The Service of the API that is to be guarded.
upstream: http://api:3000
listen: 0.0.0.0:8080
# Longer than the idle timeout of the ingress in front of it.
keepAlive: 120s
admin:
  listen: 0.0.0.0:9090
